// RUN: smelt-opt %s | smelt-opt --mlir-print-op-generic | smelt-opt | filecheck %s

// CHECK-LABEL: func.func @host
// CHECK-NEXT:    loop.check [s0 - 1], "empty"
// CHECK-NEXT:    %[[KEY:.*]] = loop.draw : si64
// CHECK-NEXT:    loop.let u0 = %[[KEY]]
// CHECK-NEXT:    loop.launch @kernel(%arg0) into (%arg1) {sources = "aten.sum"}
// CHECK-NEXT:    loop.call "mylib.fill"(%arg0, %[[KEY]]) into (%arg1) parallel 2
// CHECK-NEXT:    %[[SOME:.*]] = loop.call "mylib.pick"(%arg0) -> (!memory.buffer<[s1], f32>)
// CHECK:         loop.for step < 10 while (%[[AGAIN:.*]]: i1 = %{{.*}}) -> (i1) {
// CHECK-NEXT:      loop.yield %[[AGAIN]]
func.func @host(%x: !memory.buffer<[s0], f32>, %y: !memory.buffer<[s0], f32>) -> !memory.buffer<[s1], f32> {
  loop.check [s0 - 1], "empty"
  %key = loop.draw : si64
  loop.let u0 = %key
  loop.launch @kernel(%x) into (%y) {sources = "aten.sum"}
  loop.call "mylib.fill"(%x, %key) into (%y) parallel 2
  %some = loop.call "mylib.pick"(%x) -> (!memory.buffer<[s1], f32>)
  %true = loop.constant 1 : i1
  %last = loop.for step < 10 while (%again: i1 = %true) -> (i1) {
    loop.yield %again
  }
  return %some : !memory.buffer<[s1], f32>
}

// CHECK-LABEL: func.func private @kernel
// CHECK:         loop.for i < s0 parallel 2 as worker {
// CHECK:           %[[SUM:.*]] = loop.for k < s0 vector 16 by 2 combine add (%[[SO_FAR:.*]]: f32 = %{{.*}}) -> (f32) {
// CHECK-NEXT:        loop.prefetch %arg0[k + 64]
// CHECK-NEXT:        loop.prefetch near %arg0[k + 32]
// CHECK-NEXT:        %[[TERM:.*]] = loop.load %arg0[k - 1] if [k - 1]
// CHECK-NEXT:        loop.apply add(%[[TERM]], %[[SO_FAR]]) : f32
// CHECK:           loop.assert %[[IS_NUMBER:.*]], "a NaN"
// CHECK-NEXT:      %[[KEPT:.*]] = loop.if %[[IS_NUMBER]] -> (f32) {
// CHECK:           } else {
// CHECK:           %[[AT:.*]] = loop.bounded %{{.*}} < [s0], "out of range"
// CHECK-NEXT:      loop.store streaming %[[KEPT]] to %arg1[0] + %[[AT]]
func.func private @kernel(%x: !memory.buffer<[s0], f32>, %y: !memory.buffer<[s0], f32>) {
  %zero = loop.constant 0.0 : f32
  loop.for i < s0 parallel 2 as worker {
    %sum = loop.for k < s0 vector 16 by 2 combine add (%so_far: f32 = %zero) -> (f32) {
      loop.prefetch %x[k + 64]
      loop.prefetch near %x[k + 32]
      %term = loop.load %x[k - 1] if [k - 1]
      %next = loop.apply add(%term, %so_far) : f32
      loop.yield %next
    }
    %is_number = loop.apply eq(%sum, %sum) : i1
    loop.assert %is_number, "a NaN"
    %kept = loop.if %is_number -> (f32) {
      loop.yield %sum
    } else {
      loop.yield %zero
    }
    %index = loop.index [i + u0]
    %at = loop.bounded %index < [s0], "out of range"
    loop.store streaming %kept to %y[0] + %at
    loop.yield
  }
  return
}
