// RUN: smelt-opt %s | smelt-opt --mlir-print-op-generic | smelt-opt | filecheck %s

// CHECK-LABEL: func.func @every_op(%arg0: !memory.buffer<[s0, 4], f32>)
// CHECK-NEXT:    %[[BYTES:.*]] = memory.alloc : !memory.buffer<[s0 * 16 + 64], ui8>
// CHECK-NEXT:    %[[ROWS:.*]] = memory.view %[[BYTES]] shape [s0, 4] dtype f32 offset [64]
// CHECK-NEXT:    %[[SAME:.*]] = memory.view %[[ROWS]]{{$}}
// CHECK-NEXT:    %[[REBASED:.*]] = memory.ensure_zero_offset %[[SAME]]
// CHECK-NEXT:    memory.copy %arg0 to %[[REBASED]]
// CHECK-NEXT:    memory.free %[[BYTES]]
// CHECK-NEXT:    memory.constant(dense<[true, false]> : tensor<2xi1>) : !memory.buffer<[2], i1>
func.func @every_op(%x: !memory.buffer<[s0, 4], f32>) {
  %bytes = memory.alloc : !memory.buffer<[s0 * 16 + 64], ui8>
  %rows = memory.view %bytes shape [s0, 4] dtype f32 offset [64]
  %same = memory.view %rows
  %rebased = memory.ensure_zero_offset %same
  memory.copy %x to %rebased
  memory.free %bytes
  %flags = memory.constant(dense<[true, false]> : tensor<2xi1>) : !memory.buffer<[2], i1>
  return
}
