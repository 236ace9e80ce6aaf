// RUN: smelt-opt %s | smelt-opt --mlir-print-op-generic | smelt-opt | filecheck %s

// CHECK-LABEL: func.func @stages_share_rows
// CHECK:         in0: f32[s0, 8], out0: f32[s0, 8], tmp0: f32[s0]
// CHECK-NEXT:    shared 1
// CHECK-NEXT:    for i < s0 over k < 8 {
// CHECK-NEXT:      tmp0[i] = reduce maximum(in0[i, k])
// CHECK:           out0[i, j] = sub(in0[i, j - 1] if [j - 1], tmp0[i])
func.func @stages_share_rows(%x: !memory.buffer<[s0, 8], f32>) {
  %y = kernel.compute(%x) <
    in0: f32[s0, 8], out0: f32[s0, 8], tmp0: f32[s0]
    shared 1
    for i < s0 over k < 8 { tmp0[i] = reduce maximum(in0[i, k]) }
    for i < s0, j < 8 { out0[i, j] = sub(in0[i, j - 1] if [j - 1], tmp0[i]) }
  >
  return
}

// CHECK-LABEL: func.func @an_update_with_checks
// CHECK:         out0: f32[8] = in0
// CHECK-NEXT:    for i < 3 ordered {
// CHECK:           out0[0] + (bounded(v0, 8, "out of range")) = after(assert(ne(v0, si64 "7"), "not \22seven\22"), f32 "-0.0")
func.func @an_update_with_checks(%x: !memory.buffer<[8], f32>, %at: !memory.buffer<[3], si64>) {
  %y = kernel.compute(%x, %at) <
    in0: f32[8], in1: si64[3], out0: f32[8] = in0
    for i < 3 ordered {
      check = assert(ne(in1[i], si64 "7"), "not \"seven\"")
      out0[0] + (bounded(in1[i], 8, "out of range")) = after(check, f32 "-0.0")
    }
  >
  return
}

// CHECK-LABEL: func.func @calls
// CHECK:         kernel.call "argsort"(%arg0, %{{.*}}) by_rows -> (!memory.buffer<[4, 8], si64>)
// CHECK-NEXT:    kernel.call "mylib.pick"(%arg0) binding -> (!memory.buffer<[s1], f32>) {arguments = "(..., None)", plugin = "mylib.py"}
// CHECK-NEXT:    memory.alloc : !memory.buffer<[s1 * 2], f32>
func.func @calls(%x: !memory.buffer<[4, 8], f32>) {
  %descending = loop.constant 1 : i1
  %order = kernel.call "argsort"(%x, %descending) by_rows -> (!memory.buffer<[4, 8], si64>)
  %some = kernel.call "mylib.pick"(%x) binding -> (!memory.buffer<[s1], f32>) {arguments = "(..., None)", plugin = "mylib.py"}
  %room = memory.alloc : !memory.buffer<[s1 * 2], f32>
  return
}
