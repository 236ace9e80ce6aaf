module {
  func.func @main(%arg0: !memory.buffer<[s77, 4], f32>, %arg1: !memory.buffer<[3], si64>, %arg2: !memory.buffer<[3, 4], f32> {smelt.mutated}, %arg3: !memory.buffer<[s77, 8], f32> {memory.result = 0 : i64}, %arg4: !memory.buffer<[s77, 4], si64> {memory.result = 1 : i64}, %arg5: !memory.buffer<[2], i1> {memory.result = 5 : i64}, %arg6: !memory.buffer<[39424], ui8> {memory.arena}, %arg7: !memory.buffer<[4, s77], f32> {memory.live = [19, 20]}, %arg8: !memory.buffer<[4, s77], si64> {memory.live = [20, 29]}, %arg9: !memory.buffer<[2, floordiv(s77 + 3, 4) * 8], si64> {memory.live = [20, 20]}, %arg10: !memory.buffer<[s77 * 4], si64> {memory.live = [24, 27]}) -> (!memory.buffer<[s77, 8], f32>, !memory.buffer<[s77, 4], si64>, !memory.buffer<[s77, 4], f32>, !memory.buffer<[s77, 4], f32>, !memory.buffer<[u0], f32>, !memory.buffer<[2], i1>) attributes {torch.assume_strict_symbolic_shapes} {
    loop.check [s77 - 1], "s77 must be at least 1"
    %0 = memory.constant(dense<[[[0.000000e+00, 6.250000e-02, 1.250000e-01, 1.875000e-01, 2.500000e-01, 3.125000e-01, 3.750000e-01, 4.375000e-01, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00], [5.000000e-01, 5.625000e-01, 6.250000e-01, 6.875000e-01, 7.500000e-01, 8.125000e-01, 8.750000e-01, 9.375000e-01, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00], [1.000000e+00, 1.062500e+00, 1.125000e+00, 1.187500e+00, 1.250000e+00, 1.312500e+00, 1.375000e+00, 1.437500e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00], [1.500000e+00, 1.562500e+00, 1.625000e+00, 1.687500e+00, 1.750000e+00, 1.812500e+00, 1.875000e+00, 1.937500e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00]]]> : tensor<1x4x16xf32>) : !memory.buffer<[1, 4, 16], f32>
    %1 = memory.view %arg6 shape [3, 4] dtype f64 {memory.live = [0, 1]}
    loop.launch @kernel0(%arg1, %arg0) into (%1) {flops = #memory.sizes<[12]>, sources = "aten.index.Tensor, aten.cumsum"}
    loop.launch @kernel1(%arg1, %1) into (%arg2) {flops = #memory.sizes<[12]>, sources = "aten.cumsum"}
    %2 = memory.view %arg6 shape [16] dtype f32 {memory.live = [2, 3]}
    loop.launch @kernel2(%arg0) into (%2) {flops = #memory.sizes<[min(floordiv(s77 + 255, 256) * 64, s77 * 4) * 16]>, sources = "aten.sum (partial)"}
    %3 = memory.view %arg6 shape [] dtype si64 offset [64] {memory.live = [3, 4]}
    loop.launch @kernel3(%2) into (%3) {flops = #memory.sizes<[16]>, sources = "aten.sum, aten.gt.Scalar, aten.Bool.Tensor"}
    %4 = loop.load %3[0]
    loop.let s0 = %4
    %5 = loop.index [s0 - 1]
    %6 = loop.index [0]
    %7 = loop.apply ge(%5, %6) : i1
    %8 = loop.if %7 -> (!memory.buffer<[s77, 4], f32>) {
      %34 = memory.alloc : !memory.buffer<[s77, 4], f32>
      loop.launch @kernel4(%arg0) into (%34) {flops = #memory.sizes<[s77 * 4]>, overwrites = [#memory.sizes<[0, 0]>], sources = "aten.neg, prim.If.yield"}
      loop.yield %34
    } else {
      %34 = memory.alloc : !memory.buffer<[s77, 4], f32>
      loop.launch @kernel5(%arg0) into (%34) {flops = #memory.sizes<[s77 * 4]>, overwrites = [#memory.sizes<[0, 0]>], sources = "aten.exp, prim.If.yield"}
      loop.yield %34
    }
    %9 = memory.view %arg6 shape [] dtype si64 {memory.live = [9, 10]}
    %10 = memory.view %arg1 shape [1] dtype si64
    loop.launch @kernel6(%10) into (%9) {flops = #memory.sizes<[1]>, overwrites = [#memory.sizes<[0, 0]>], sources = "aten.mul.Scalar, aten.lt.Scalar, aten.Bool.Tensor"}
    %11 = loop.load %9[0]
    loop.let s1 = %11
    %12 = memory.alloc : !memory.buffer<[], si64>
    %13 = memory.view %arg1 shape [1] dtype si64
    loop.launch @kernel7(%13) into (%12) {flops = #memory.sizes<[1]>, overwrites = [#memory.sizes<[0, 0]>], sources = "aten.mul.Scalar, prim.Loop"}
    %14 = loop.index [s1 - 1]
    %15 = loop.index [0]
    %16 = loop.apply ge(%14, %15) : i1
    %17 = memory.alloc : !memory.buffer<[s77, 4], f32>
    memory.copy %arg0 to %17
    %18:3 = loop.for s2 < 9223372036854775807 while (%arg11: i1 = %16, %arg12: !memory.buffer<[], si64> = %12, %arg13: !memory.buffer<[s77, 4], f32> = %17) -> (i1, !memory.buffer<[], si64>, !memory.buffer<[s77, 4], f32>) {
      %34 = memory.view %arg6 shape [] dtype si64 {memory.live = [14, 15]}
      loop.launch @kernel8(%arg12) into (%34) {flops = #memory.sizes<[1]>, overwrites = [#memory.sizes<[0, 0]>], sources = "aten.add.Scalar, aten.lt.Scalar, aten.Bool.Tensor"}
      %35 = loop.load %34[0]
      loop.let s3 = %35
      loop.launch @kernel9(%arg12) into (%arg12) {flops = #memory.sizes<[1]>, overwrites = [#memory.sizes<[0, 0]>], sources = "aten.add.Scalar, prim.Loop.condition"}
      loop.launch @kernel10(%arg13) into (%arg13) {flops = #memory.sizes<[s77 * 4]>, overwrites = [#memory.sizes<[0, 0]>], sources = "aten.mul.Scalar, prim.Loop.condition"}
      %36 = loop.index [s3 - 1]
      %37 = loop.index [0]
      %38 = loop.apply ge(%36, %37) : i1
      loop.yield %38, %arg12, %arg13
    }
    memory.free %18#1
    %19 = loop.draw : si64
    loop.let u_0 = %19
    loop.launch @kernel11(%arg0) into (%arg7) {flops = #memory.sizes<[s77 * 4]>, sources = "aten.argsort"}
    loop.launch @kernel12(%arg7) into (%arg8, %arg9)
    %20 = memory.view %arg6 shape [16] dtype si64 {memory.live = [21, 22]}
    loop.launch @kernel13(%arg0) into (%20) {flops = #memory.sizes<[min(floordiv(s77 + 255, 256) * 64, s77 * 4) * 16]>, sources = "aten.gt.Scalar (partial)"}
    %21 = memory.view %arg6 shape [] dtype si64 offset [128] {memory.live = [22, 23]}
    loop.launch @kernel14(%20) into (%21) {flops = #memory.sizes<[16]>, sources = "aten.gt.Scalar, aten.index.Tensor"}
    %22 = loop.load %21[0]
    loop.let u0 = %22
    loop.launch @kernel15(%arg0) into (%arg10) {flops = #memory.sizes<[s77 * 4]>, sources = "aten.gt.Scalar, aten.index.Tensor"}
    %23 = memory.view %arg10 shape [s77, 4] dtype si64
    loop.launch @kernel16(%arg0, %arg10) into (%23) {flops = #memory.sizes<[s77 * 4]>, overwrites = [#memory.sizes<[0, 1]>], sources = "aten.gt.Scalar, aten.index.Tensor"}
    loop.check [u0 + 1], "torch.aten.index.Tensor: shape [u0 + 1] has a negative size"
    %24 = memory.alloc : !memory.buffer<[u0 + 1], si64>
    loop.launch @kernel17() into (%24) {flops = #memory.sizes<[u0 + 1]>, sources = "aten.index.Tensor"}
    loop.check [max(-s77 * 4, u0)], "torch.aten.index.Tensor: an indexed dim is empty"
    loop.launch @kernel18(%23) into (%24) {flops = #memory.sizes<[s77 * 4]>, sources = "aten.index.Tensor"}
    loop.check [u0], "torch.aten.index.Tensor: u0 elements from index 1 do not fit in dim 0 of size u0 + 1"
    loop.check [max(-u0, s77 * 4 - 1)], "torch.aten.index.Tensor: an indexed dim is empty"
    %25 = memory.view %arg3 shape [s77, 8] dtype f32
    %26 = memory.view %arg6 shape [2, 2688] dtype f32 {memory.live = [28, 28]}
    %27 = memory.view %arg6 shape [2, 336] dtype f32 offset [21504] {memory.live = [28, 28]}
    %28 = memory.view %arg6 shape [2, 336] dtype f32 offset [24192] {memory.live = [28, 28]}
    loop.launch @kernel19(%arg0, %0) into (%25, %26, %27, %28) {flops = #memory.sizes<[s77 * 96]>, sources = "aten.matmul, aten.softmax.int, func.return"}
    %29 = memory.view %arg4 shape [s77, 4] dtype si64
    loop.launch @kernel20(%arg8) into (%29) {flops = #memory.sizes<[s77 * 4]>, sources = "func.return"}
    %30 = memory.alloc : !memory.buffer<[u0], f32>
    %31 = memory.view %arg6 shape [2, 1232] dtype si64 {memory.live = [30, 30]}
    %32 = memory.view %arg6 shape [2, 1232] dtype si64 offset [19712] {memory.live = [30, 30]}
    loop.launch @kernel21(%24, %arg0) into (%30, %31, %32) {flops = #memory.sizes<[u0 * 3]>, sources = "aten.index.Tensor, func.return"}
    memory.free %24
    %33 = memory.view %arg5 shape [2] dtype i1
    loop.launch @kernel22() into (%33) {flops = #memory.sizes<[2]>, sources = "aten.rand, aten.lt.Scalar, func.return"}
    return %25, %29, %8, %18#2, %30, %33 : !memory.buffer<[s77, 8], f32>, !memory.buffer<[s77, 4], si64>, !memory.buffer<[s77, 4], f32>, !memory.buffer<[s77, 4], f32>, !memory.buffer<[u0], f32>, !memory.buffer<[2], i1>
  }
  func.func private @kernel0(%arg0: !memory.buffer<[3], si64>, %arg1: !memory.buffer<[s77, 4], f32>, %arg2: !memory.buffer<[3, 4], f64>) {
    loop.for n0 < 3 serial {
      loop.for n1 < 4 serial {
        %0 = loop.load %arg2[n0 * 4 + n1 - 1] if [n1 - 1]
        %1 = loop.constant 4 : si64
        %2 = loop.load %arg0[n0]
        %3 = loop.constant 0 : si64
        %4 = loop.apply lt(%2, %3) : i1
        %5 = loop.index [s77]
        %6 = loop.apply add(%2, %5) : si64
        %7 = loop.apply where(%4, %6, %2) : si64
        %8 = loop.bounded %7 < [s77], "torch.aten.index.Tensor: an index is out of range for a dim of size s77"
        %9 = loop.apply mul(%1, %8) : si64
        %10 = loop.load %arg1[n1] + %9
        %11 = loop.apply convert(%10) : f64
        %12 = loop.apply add(%0, %11) : f64
        loop.store %12 to %arg2[n0 * 4 + n1]
        loop.yield
      }
      loop.yield
    }
    return
  }
  func.func private @kernel1(%arg0: !memory.buffer<[3], si64>, %arg1: !memory.buffer<[3, 4], f64>, %arg2: !memory.buffer<[3, 4], f32>) {
    loop.for n0 < 3 serial {
      loop.for n1 < 4 vector 8 by 1 {
        %0 = loop.load %arg0[n0]
        %1 = loop.bounded %0 < [3], "torch.aten.index_add: an index is out of range for a dim of size 3"
        %2 = loop.apply eq(%1, %0) : i1
        %3 = loop.constant 4 : si64
        %4 = loop.apply mul(%3, %1) : si64
        %5 = loop.load %arg2[n1] + %4
        %6 = loop.load %arg1[n0 * 4 + n1]
        %7 = loop.apply convert(%6) : f32
        %8 = loop.apply add(%5, %7) : f32
        %9 = loop.apply where(%2, %8, %5) : f32
        loop.store %9 to %arg2[n1] + %4
        loop.yield
      }
      loop.yield
    }
    return
  }
  func.func private @kernel2(%arg0: !memory.buffer<[s77, 4], f32>, %arg1: !memory.buffer<[16], f32>) {
    %0 = loop.index [min(16, max(1, floordiv(min(floordiv(s77 + 255, 256) * 64, s77 * 4) * 3, 4000)))]
    loop.let n0 = %0
    loop.for n1 < n0 parallel 2 as worker {
      %1 = loop.index [floordiv(n1 * 16, n0)]
      loop.let n2 = %1
      %2 = loop.index [floordiv(n1 * 16 + 16, n0) - floordiv(n1 * 16, n0)]
      loop.let n3 = %2
      loop.for n4 < n3 serial {
        %3 = loop.constant 0.000000e+00 : f64
        %4 = loop.for n5 < floordiv(min(-floordiv(s77 + 255, 256) * n2 * 64 - floordiv(s77 + 255, 256) * n4 * 64 + s77 * 4, floordiv(s77 + 255, 256) * 64) + 4095, 4096) serial (%arg2: f64 = %3) -> (f64) {
          %6 = loop.constant 0.000000e+00 : f32
          %7 = loop.for n6 < min(4096, min(-floordiv(s77 + 255, 256) * n2 * 64 - floordiv(s77 + 255, 256) * n4 * 64 + s77 * 4, floordiv(s77 + 255, 256) * 64) - n5 * 4096) vector 16 by 4 combine add (%arg3: f32 = %6) -> (f32) {
            %10 = loop.load %arg0[floordiv(s77 + 255, 256) * n2 * 64 + floordiv(s77 + 255, 256) * n4 * 64 + n5 * 4096 + n6]
            %11 = loop.apply add(%10, %arg3) : f32
            loop.yield %11
          }
          %8 = loop.apply convert(%7) : f64
          %9 = loop.apply add(%8, %arg2) : f64
          loop.yield %9
        }
        %5 = loop.apply convert(%4) : f32
        loop.store %5 to %arg1[n2 + n4]
        loop.yield
      }
      loop.yield
    }
    return
  }
  func.func private @kernel3(%arg0: !memory.buffer<[16], f32>, %arg1: !memory.buffer<[], si64>) {
    %0 = loop.constant 0.000000e+00 : f32
    %1 = loop.for n0 < 16 vector 16 by 1 combine add (%arg2: f32 = %0) -> (f32) {
      %4 = loop.load %arg0[n0]
      %5 = loop.apply add(%4, %arg2) : f32
      loop.yield %5
    }
    %2 = loop.apply gt(%1, %0) : i1
    %3 = loop.apply convert(%2) : si64
    loop.store %3 to %arg1[0]
    return
  }
  func.func private @kernel4(%arg0: !memory.buffer<[s77, 4], f32>, %arg1: !memory.buffer<[s77, 4], f32>) {
    %0 = loop.index [min(32, floordiv(s77 + 511, 512), max(1, floordiv(s77 * 3, 16000)))]
    loop.let n0 = %0
    %1 = loop.index [floordiv(s77 + 511, 512)]
    loop.let n1 = %1
    loop.for n2 < n0 parallel 2 as worker {
      %2 = loop.index [floordiv(n1 * n2, n0)]
      loop.let n3 = %2
      %3 = loop.index [floordiv(n1 * n2 + n1, n0) - floordiv(n1 * n2, n0)]
      loop.let n4 = %3
      loop.for n5 < n4 serial {
        loop.for n6 < min(-n3 * 2048 - n5 * 2048 + s77 * 4, 2048) vector 16 by 2 {
          %4 = loop.load %arg0[n3 * 2048 + n5 * 2048 + n6]
          %5 = loop.apply neg(%4) : f32
          loop.store %5 to %arg1[n3 * 2048 + n5 * 2048 + n6]
          loop.yield
        }
        loop.yield
      }
      loop.yield
    }
    return
  }
  func.func private @kernel5(%arg0: !memory.buffer<[s77, 4], f32>, %arg1: !memory.buffer<[s77, 4], f32>) {
    %0 = loop.index [min(32, floordiv(s77 + 511, 512), max(1, floordiv(floordiv(-s77, 2) + s77 * 4, 4000)))]
    loop.let n0 = %0
    %1 = loop.index [floordiv(s77 + 511, 512)]
    loop.let n1 = %1
    loop.for n2 < n0 parallel 2 as worker {
      %2 = loop.index [floordiv(n1 * n2, n0)]
      loop.let n3 = %2
      %3 = loop.index [floordiv(n1 * n2 + n1, n0) - floordiv(n1 * n2, n0)]
      loop.let n4 = %3
      loop.for n5 < n4 serial {
        loop.for n6 < min(-n3 * 2048 - n5 * 2048 + s77 * 4, 2048) vector 16 by 1 {
          %4 = loop.load %arg0[n3 * 2048 + n5 * 2048 + n6]
          %5 = loop.apply exp(%4) : f32
          loop.store %5 to %arg1[n3 * 2048 + n5 * 2048 + n6]
          loop.yield
        }
        loop.yield
      }
      loop.yield
    }
    return
  }
  func.func private @kernel6(%arg0: !memory.buffer<[1], si64>, %arg1: !memory.buffer<[], si64>) {
    %0 = loop.load %arg0[0]
    %1 = loop.constant 0 : si64
    %2 = loop.apply mul(%0, %1) : si64
    %3 = loop.constant 3 : si64
    %4 = loop.apply lt(%2, %3) : i1
    %5 = loop.apply convert(%4) : si64
    loop.store %5 to %arg1[0]
    return
  }
  func.func private @kernel7(%arg0: !memory.buffer<[1], si64>, %arg1: !memory.buffer<[], si64>) {
    %0 = loop.load %arg0[0]
    %1 = loop.constant 0 : si64
    %2 = loop.apply mul(%0, %1) : si64
    loop.store %2 to %arg1[0]
    return
  }
  func.func private @kernel8(%arg0: !memory.buffer<[], si64>, %arg1: !memory.buffer<[], si64>) {
    %0 = loop.load %arg0[0]
    %1 = loop.constant 1 : si64
    %2 = loop.apply add(%0, %1) : si64
    %3 = loop.constant 3 : si64
    %4 = loop.apply lt(%2, %3) : i1
    %5 = loop.apply convert(%4) : si64
    loop.store %5 to %arg1[0]
    return
  }
  func.func private @kernel9(%arg0: !memory.buffer<[], si64>, %arg1: !memory.buffer<[], si64>) {
    %0 = loop.load %arg0[0]
    %1 = loop.constant 1 : si64
    %2 = loop.apply add(%0, %1) : si64
    loop.store %2 to %arg1[0]
    return
  }
  func.func private @kernel10(%arg0: !memory.buffer<[s77, 4], f32>, %arg1: !memory.buffer<[s77, 4], f32>) {
    %0 = loop.index [min(32, floordiv(s77 + 511, 512), max(1, floordiv(s77 * 3, 16000)))]
    loop.let n0 = %0
    %1 = loop.index [floordiv(s77 + 511, 512)]
    loop.let n1 = %1
    loop.for n2 < n0 parallel 2 as worker {
      %2 = loop.index [floordiv(n1 * n2, n0)]
      loop.let n3 = %2
      %3 = loop.index [floordiv(n1 * n2 + n1, n0) - floordiv(n1 * n2, n0)]
      loop.let n4 = %3
      loop.for n5 < n4 serial {
        loop.for n6 < min(-n3 * 2048 - n5 * 2048 + s77 * 4, 2048) vector 16 by 2 {
          %4 = loop.load %arg0[n3 * 2048 + n5 * 2048 + n6]
          %5 = loop.constant 2.000000e+00 : f32
          %6 = loop.apply mul(%4, %5) : f32
          loop.store %6 to %arg1[n3 * 2048 + n5 * 2048 + n6]
          loop.yield
        }
        loop.yield
      }
      loop.yield
    }
    return
  }
  func.func private @kernel11(%arg0: !memory.buffer<[s77, 4], f32>, %arg1: !memory.buffer<[4, s77], f32>) {
    %0 = loop.index [min(32, floordiv(s77 + 2047, 2048) * 4, max(1, floordiv(s77, 8000)))]
    loop.let n0 = %0
    %1 = loop.index [floordiv(s77 + 2047, 2048) * 4]
    loop.let n1 = %1
    loop.for n2 < n0 parallel 2 as worker {
      %2 = loop.index [floordiv(n1 * n2, n0)]
      loop.let n3 = %2
      %3 = loop.index [floordiv(n1 * n2 + n1, n0) - floordiv(n1 * n2, n0)]
      loop.let n4 = %3
      loop.for n5 < n4 serial {
        %4 = loop.index [floordiv(n3 + n5, floordiv(s77 + 2047, 2048))]
        loop.let n6 = %4
        %5 = loop.index [-floordiv(n3 + n5, floordiv(s77 + 2047, 2048)) * floordiv(s77 + 2047, 2048) + n3 + n5]
        loop.let n7 = %5
        loop.for n8 < min(-n7 * 2048 + s77, 2048) vector 16 by 2 {
          %6 = loop.load %arg0[n6 + n7 * 8192 + n8 * 4]
          loop.store %6 to %arg1[n6 * s77 + n7 * 2048 + n8]
          loop.yield
        }
        loop.yield
      }
      loop.yield
    }
    return
  }
  func.func private @kernel12(%arg0: !memory.buffer<[4, s77], f32>, %arg1: !memory.buffer<[4, s77], si64>, %arg2: !memory.buffer<[2, floordiv(s77 + 3, 4) * 8], si64>) {
    %0 = loop.index [min(4, max(1, floordiv(s77, 5)))]
    loop.let n0 = %0
    loop.for n1 < n0 parallel 2 as worker {
      %1 = loop.index [floordiv(n1 * 4, n0)]
      loop.let n2 = %1
      %2 = loop.index [floordiv(n1 * 4 + 4, n0) - floordiv(n1 * 4, n0)]
      loop.let n3 = %2
      loop.for n4 < n3 serial {
        loop.for n6 < s77 serial {
          %8 = loop.index [n6]
          loop.store %8 to %arg2[floordiv(s77 + 3, 4) * worker * 8 + n6]
          loop.yield
        }
        %3 = loop.constant 1 : si64
        %4 = loop.index [s77]
        %5 = loop.apply lt(%3, %4) : i1
        %6 = loop.constant 0 : si64
        %7:3 = loop.for n7 < 63 while (%arg3: i1 = %5, %arg4: si64 = %3, %arg5: si64 = %6) -> (i1, si64, si64) {
          %8:4 = loop.for n8 < s77 serial (%arg6: si64 = %6, %arg7: si64 = %6, %arg8: si64 = %6, %arg9: si64 = %6) -> (si64, si64, si64, si64) {
            %12 = loop.index [n8]
            %13 = loop.apply eq(%12, %arg9) : i1
            %14 = loop.apply where(%13, %12, %arg6) : si64
            %15 = loop.apply add(%12, %arg4) : si64
            %16 = loop.apply minimum(%15, %4) : si64
            %17 = loop.apply where(%13, %16, %arg7) : si64
            %18 = loop.apply ge(%14, %17) : i1
            %19 = loop.apply where(%13, %16, %arg8) : si64
            %20 = loop.apply add(%16, %arg4) : si64
            %21 = loop.apply minimum(%20, %4) : si64
            %22 = loop.apply where(%13, %21, %arg9) : si64
            %23 = loop.apply lt(%19, %22) : i1
            %24 = loop.apply sub(%4, %3) : si64
            %25 = loop.apply minimum(%19, %24) : si64
            %26 = loop.apply add(%arg5, %25) : si64
            %27 = loop.load %arg2[floordiv(s77 + 3, 4) * worker * 8] + %26
            %28 = loop.load %arg0[n2 * s77 + n4 * s77] + %27
            %29 = loop.apply minimum(%14, %24) : si64
            %30 = loop.apply add(%arg5, %29) : si64
            %31 = loop.load %arg2[floordiv(s77 + 3, 4) * worker * 8] + %30
            %32 = loop.load %arg0[n2 * s77 + n4 * s77] + %31
            %33 = loop.apply lt(%28, %32) : i1
            %34 = loop.apply ne(%32, %32) : i1
            %35 = loop.apply eq(%28, %28) : i1
            %36 = loop.apply and(%34, %35) : i1
            %37 = loop.apply or(%33, %36) : i1
            %38 = loop.apply and(%23, %37) : i1
            %39 = loop.apply or(%18, %38) : i1
            %40 = loop.apply where(%39, %27, %31) : si64
            %41 = loop.apply sub(%4, %arg5) : si64
            loop.store %40 to %arg2[floordiv(s77 + 3, 4) * worker * 8 + n8] + %41
            %42 = loop.apply convert(%39) : si64
            %43 = loop.apply sub(%3, %42) : si64
            %44 = loop.apply add(%14, %43) : si64
            %45 = loop.apply add(%19, %42) : si64
            loop.yield %44, %17, %45, %22
          }
          %9 = loop.apply add(%arg4, %arg4) : si64
          %10 = loop.apply lt(%9, %4) : i1
          %11 = loop.apply sub(%4, %arg5) : si64
          loop.yield %10, %9, %11
        }
        loop.for n9 < s77 serial {
          %8 = loop.load %arg2[floordiv(s77 + 3, 4) * worker * 8 + n9] + %7#2
          loop.store %8 to %arg1[n2 * s77 + n4 * s77 + n9]
          loop.yield
        }
        loop.yield
      }
      loop.yield
    }
    return
  }
  func.func private @kernel13(%arg0: !memory.buffer<[s77, 4], f32>, %arg1: !memory.buffer<[16], si64>) {
    %0 = loop.index [min(16, max(1, floordiv(min(floordiv(s77 + 255, 256) * 64, s77 * 4), 800)))]
    loop.let n0 = %0
    loop.for n1 < n0 parallel 2 as worker {
      %1 = loop.index [floordiv(n1 * 16, n0)]
      loop.let n2 = %1
      %2 = loop.index [floordiv(n1 * 16 + 16, n0) - floordiv(n1 * 16, n0)]
      loop.let n3 = %2
      loop.for n4 < n3 serial {
        %3 = loop.constant 0 : si64
        %4 = loop.for n5 < min(-floordiv(s77 + 255, 256) * n2 * 64 - floordiv(s77 + 255, 256) * n4 * 64 + s77 * 4, floordiv(s77 + 255, 256) * 64) vector 16 by 4 combine add (%arg2: si64 = %3) -> (si64) {
          %5 = loop.load %arg0[floordiv(s77 + 255, 256) * n2 * 64 + floordiv(s77 + 255, 256) * n4 * 64 + n5]
          %6 = loop.constant 0.000000e+00 : f32
          %7 = loop.apply gt(%5, %6) : i1
          %8 = loop.apply convert(%7) : si64
          %9 = loop.apply add(%8, %arg2) : si64
          loop.yield %9
        }
        loop.store %4 to %arg1[n2 + n4]
        loop.yield
      }
      loop.yield
    }
    return
  }
  func.func private @kernel14(%arg0: !memory.buffer<[16], si64>, %arg1: !memory.buffer<[], si64>) {
    %0 = loop.constant 0 : si64
    %1 = loop.for n0 < 16 vector 16 by 1 combine add (%arg2: si64 = %0) -> (si64) {
      %2 = loop.load %arg0[n0]
      %3 = loop.apply add(%2, %arg2) : si64
      loop.yield %3
    }
    loop.store %1 to %arg1[0]
    return
  }
  func.func private @kernel15(%arg0: !memory.buffer<[s77, 4], f32>, %arg1: !memory.buffer<[s77 * 4], si64>) {
    loop.for n0 < s77 * 4 serial {
      %0 = loop.load %arg1[n0 - 1] if [n0 - 1]
      %1 = loop.load %arg0[n0]
      %2 = loop.constant 0.000000e+00 : f32
      %3 = loop.apply gt(%1, %2) : i1
      %4 = loop.apply convert(%3) : si64
      %5 = loop.apply add(%0, %4) : si64
      loop.store %5 to %arg1[n0]
      loop.yield
    }
    return
  }
  func.func private @kernel16(%arg0: !memory.buffer<[s77, 4], f32>, %arg1: !memory.buffer<[s77 * 4], si64>, %arg2: !memory.buffer<[s77, 4], si64>) {
    %0 = loop.index [min(32, floordiv(s77 + 511, 512), max(1, floordiv(s77, 2000)))]
    loop.let n0 = %0
    %1 = loop.index [floordiv(s77 + 511, 512)]
    loop.let n1 = %1
    loop.for n2 < n0 parallel 2 as worker {
      %2 = loop.index [floordiv(n1 * n2, n0)]
      loop.let n3 = %2
      %3 = loop.index [floordiv(n1 * n2 + n1, n0) - floordiv(n1 * n2, n0)]
      loop.let n4 = %3
      loop.for n5 < n4 serial {
        loop.for n6 < min(-n3 * 2048 - n5 * 2048 + s77 * 4, 2048) vector 16 by 1 {
          %4 = loop.load %arg0[n3 * 2048 + n5 * 2048 + n6]
          %5 = loop.constant 0.000000e+00 : f32
          %6 = loop.apply gt(%4, %5) : i1
          %7 = loop.load %arg1[n3 * 2048 + n5 * 2048 + n6]
          %8 = loop.index [u0]
          %9 = loop.apply le(%7, %8) : i1
          %10 = loop.apply and(%6, %9) : i1
          %11 = loop.constant 0 : si64
          %12 = loop.apply where(%10, %7, %11) : si64
          loop.store %12 to %arg2[n3 * 2048 + n5 * 2048 + n6]
          loop.yield
        }
        loop.yield
      }
      loop.yield
    }
    return
  }
  func.func private @kernel17(%arg0: !memory.buffer<[u0 + 1], si64>) {
    %0 = loop.index [min(32, floordiv(u0, 2048) + 1, max(1, floordiv(u0 + 1, 64000)))]
    loop.let n0 = %0
    %1 = loop.index [floordiv(u0, 2048) + 1]
    loop.let n1 = %1
    loop.for n2 < n0 parallel 2 as worker {
      %2 = loop.index [floordiv(n1 * n2, n0)]
      loop.let n3 = %2
      %3 = loop.index [floordiv(n1 * n2 + n1, n0) - floordiv(n1 * n2, n0)]
      loop.let n4 = %3
      loop.for n5 < n4 serial {
        loop.for n6 < min(-n3 * 2048 - n5 * 2048 + u0 + 1, 2048) vector 16 by 2 {
          %4 = loop.constant -1 : si64
          loop.store %4 to %arg0[n3 * 2048 + n5 * 2048 + n6]
          loop.yield
        }
        loop.yield
      }
      loop.yield
    }
    return
  }
  func.func private @kernel18(%arg0: !memory.buffer<[s77, 4], si64>, %arg1: !memory.buffer<[u0 + 1], si64>) {
    loop.for n0 < s77 * 4 serial {
      %0 = loop.load %arg0[n0]
      %1 = loop.constant 0 : si64
      %2 = loop.apply lt(%0, %1) : i1
      %3 = loop.index [u0 + 1]
      %4 = loop.apply add(%0, %3) : si64
      %5 = loop.apply where(%2, %4, %0) : si64
      %6 = loop.bounded %5 < [u0 + 1], "torch.aten.index.Tensor: an index is out of range for a dim of size u0 + 1"
      %7 = loop.apply eq(%6, %5) : i1
      %8 = loop.index [n0]
      %9 = loop.constant 1 : si64
      %10 = loop.apply mul(%9, %6) : si64
      %11 = loop.load %arg1[0] + %10
      %12 = loop.apply where(%7, %8, %11) : si64
      loop.store %12 to %arg1[0] + %10
      loop.yield
    }
    return
  }
  func.func private @kernel19(%arg0: !memory.buffer<[s77, 4], f32>, %arg1: !memory.buffer<[1, 4, 16], f32>, %arg2: !memory.buffer<[s77, 8], f32>, %arg3: !memory.buffer<[2, 2688], f32>, %arg4: !memory.buffer<[2, 336], f32>, %arg5: !memory.buffer<[2, 336], f32>) {
    %0 = loop.index [min(32, floordiv(s77 + 671, 672) * 2, floordiv(s77 + 7, 8), max(1, floordiv(floordiv(-s77, 2) * 2 + s77 * 21, 4000)))]
    loop.let n0 = %0
    %1 = loop.index [min(floordiv(s77 + 671, 672) * 2, floordiv(s77 + 7, 8))]
    loop.let n1 = %1
    loop.for n2 < n0 parallel 2 as worker {
      %2 = loop.index [floordiv(n1 * n2, n0)]
      loop.let n3 = %2
      %3 = loop.index [floordiv(n1 * n2 + n1, n0) - floordiv(n1 * n2, n0)]
      loop.let n4 = %3
      loop.for n5 < n4 serial {
        %4 = loop.index [floordiv(floordiv(s77 + 7, 8) * n3 + floordiv(s77 + 7, 8) * n5, min(floordiv(s77 + 671, 672) * 2, floordiv(s77 + 7, 8)))]
        loop.let n6 = %4
        %5 = loop.index [min(floordiv(floordiv(s77 + 7, 8) * n3 + floordiv(s77 + 7, 8) * n5 + floordiv(s77 + 7, 8), min(floordiv(s77 + 671, 672) * 2, floordiv(s77 + 7, 8))) * 8, s77) - n6 * 8]
        loop.let n7 = %5
        loop.for n11 < max(1, floordiv(n7 + 255, 256)) serial {
          %6 = loop.index [floordiv(floordiv(n7 + 7, 8) * n11, max(1, floordiv(n7 + 255, 256)))]
          loop.let n12 = %6
          %7 = loop.index [min(floordiv(floordiv(n7 + 7, 8) * n11 + floordiv(n7 + 7, 8), max(1, floordiv(n7 + 255, 256))) * 8, n7) - n12 * 8]
          loop.let n13 = %7
          %8 = loop.index [floordiv(n13 + 7, 8)]
          loop.let n14 = %8
          loop.for n15 < n14 serial {
            loop.for n16 < 8 unrolled {
              loop.for n17 < 16 vector 16 by 1 {
                %9 = loop.constant 0.000000e+00 : f32
                %10 = loop.for n18 < 4 serial (%arg6: f32 = %9) -> (f32) {
                  %11 = loop.load %arg0[min(n12 * 8 + n15 * 8 + n16, n7 - 1) * 4 + n18 + n6 * 32]
                  %12 = loop.load %arg1[n17 + n18 * 16]
                  %13 = loop.apply muladd(%11, %12, %arg6) : f32
                  loop.yield %13
                }
                loop.store %10 to %arg3[n12 * 64 + n15 * 64 + n16 * 8 + n17 + worker * 2688] if [-n17 + 7, -n12 * 8 - n15 * 8 - n16 + n7 - 1]
                loop.yield
              }
              loop.yield
            }
            loop.yield
          }
          loop.yield
        }
        loop.for n19 < n7 serial {
          %6 = loop.constant 0xFF800000 : f32
          %7 = loop.for n20 < 8 vector 16 by 1 combine maximum (%arg6: f32 = %6) -> (f32) {
            %8 = loop.load %arg3[n19 * 8 + n20 + worker * 2688]
            %9 = loop.apply maximum(%8, %arg6) : f32
            loop.yield %9
          }
          loop.store %7 to %arg4[n19 + worker * 336]
          loop.yield
        }
        loop.for n21 < n7 serial {
          loop.for n22 < 8 vector 16 by 1 {
            %6 = loop.load %arg3[n21 * 8 + n22 + worker * 2688]
            %7 = loop.load %arg4[n21 + worker * 336]
            %8 = loop.apply sub(%6, %7) : f32
            %9 = loop.apply exp(%8) : f32
            loop.store %9 to %arg3[n21 * 8 + n22 + worker * 2688]
            loop.yield
          }
          loop.yield
        }
        loop.for n23 < n7 serial {
          %6 = loop.constant 0.000000e+00 : f32
          %7 = loop.for n24 < 8 vector 16 by 1 combine add (%arg6: f32 = %6) -> (f32) {
            %10 = loop.load %arg3[n23 * 8 + n24 + worker * 2688]
            %11 = loop.apply add(%10, %arg6) : f32
            loop.yield %11
          }
          %8 = loop.constant 1.000000e+00 : f32
          %9 = loop.apply div(%8, %7) : f32
          loop.store %9 to %arg5[n23 + worker * 336]
          loop.yield
        }
        loop.for n25 < n7 serial {
          loop.for n26 < 8 vector 16 by 1 {
            %6 = loop.load %arg3[n25 * 8 + n26 + worker * 2688]
            %7 = loop.load %arg5[n25 + worker * 336]
            %8 = loop.apply mul(%6, %7) : f32
            loop.store %8 to %arg2[n25 * 8 + n26 + n6 * 64]
            loop.yield
          }
          loop.yield
        }
        loop.yield
      }
      loop.yield
    }
    return
  }
  func.func private @kernel20(%arg0: !memory.buffer<[4, s77], si64>, %arg1: !memory.buffer<[s77, 4], si64>) {
    %0 = loop.index [min(32, floordiv(s77 + 2047, 2048) * 4, max(1, floordiv(s77, 8000)))]
    loop.let n0 = %0
    %1 = loop.index [floordiv(s77 + 2047, 2048) * 4]
    loop.let n1 = %1
    loop.for n2 < n0 parallel 2 as worker {
      %2 = loop.index [floordiv(n1 * n2, n0)]
      loop.let n3 = %2
      %3 = loop.index [floordiv(n1 * n2 + n1, n0) - floordiv(n1 * n2, n0)]
      loop.let n4 = %3
      loop.for n5 < n4 serial {
        %4 = loop.index [floordiv(n3 + n5, floordiv(s77 + 2047, 2048))]
        loop.let n6 = %4
        %5 = loop.index [-floordiv(n3 + n5, floordiv(s77 + 2047, 2048)) * floordiv(s77 + 2047, 2048) + n3 + n5]
        loop.let n7 = %5
        loop.for n8 < min(-n7 * 2048 + s77, 2048) vector 16 by 2 {
          %6 = loop.load %arg0[n6 * s77 + n7 * 2048 + n8]
          loop.store %6 to %arg1[n6 + n7 * 8192 + n8 * 4]
          loop.yield
        }
        loop.yield
      }
      loop.yield
    }
    return
  }
  func.func private @kernel21(%arg0: !memory.buffer<[u0 + 1], si64>, %arg1: !memory.buffer<[s77, 4], f32>, %arg2: !memory.buffer<[u0], f32>, %arg3: !memory.buffer<[2, 1232], si64>, %arg4: !memory.buffer<[2, 1232], si64>) {
    %0 = loop.index [min(32, floordiv(u0 + 2455, 2456) * 2, max(1, floordiv(floordiv(u0 * 5, 16) + floordiv(u0 * 7, 8) + u0, 4000)), u0)]
    loop.let n0 = %0
    %1 = loop.index [min(floordiv(u0 + 2455, 2456) * 2, u0)]
    loop.let n1 = %1
    loop.for n2 < n0 parallel 2 as worker {
      %2 = loop.index [floordiv(n1 * n2, n0)]
      loop.let n3 = %2
      %3 = loop.index [floordiv(n1 * n2 + n1, n0) - floordiv(n1 * n2, n0)]
      loop.let n4 = %3
      loop.for n5 < n4 serial {
        %4 = loop.index [floordiv(n3 * u0 + n5 * u0, min(floordiv(u0 + 2455, 2456) * 2, u0))]
        loop.let n6 = %4
        %5 = loop.index [floordiv(n3 * u0 + n5 * u0 + u0, min(floordiv(u0 + 2455, 2456) * 2, u0)) - floordiv(n3 * u0 + n5 * u0, min(floordiv(u0 + 2455, 2456) * 2, u0))]
        loop.let n7 = %5
        loop.for n10 < n7 vector 16 by 1 {
          %6 = loop.load %arg0[n10 + n6 + 1]
          %7 = loop.constant 4 : si64
          %8 = loop.apply floordiv(%6, %7) : si64
          loop.store %8 to %arg3[n10 + worker * 1232]
          loop.yield
        }
        loop.for n11 < n7 vector 16 by 2 {
          %6 = loop.load %arg0[n11 + n6 + 1]
          %7 = loop.load %arg3[n11 + worker * 1232]
          %8 = loop.constant 4 : si64
          %9 = loop.apply mul(%7, %8) : si64
          %10 = loop.apply sub(%6, %9) : si64
          loop.store %10 to %arg4[n11 + worker * 1232]
          loop.yield
        }
        loop.for n12 < n7 vector 16 by 1 {
          %6 = loop.constant 4 : si64
          %7 = loop.load %arg3[n12 + worker * 1232]
          %8 = loop.constant 0 : si64
          %9 = loop.apply lt(%7, %8) : i1
          %10 = loop.index [s77]
          %11 = loop.apply add(%7, %10) : si64
          %12 = loop.apply where(%9, %11, %7) : si64
          %13 = loop.bounded %12 < [s77], "torch.aten.index.Tensor: an index is out of range for a dim of size s77"
          %14 = loop.apply mul(%6, %13) : si64
          %15 = loop.constant 1 : si64
          %16 = loop.load %arg4[n12 + worker * 1232]
          %17 = loop.apply lt(%16, %8) : i1
          %18 = loop.apply add(%16, %6) : si64
          %19 = loop.apply where(%17, %18, %16) : si64
          %20 = loop.bounded %19 < [4], "torch.aten.index.Tensor: an index is out of range for a dim of size 4"
          %21 = loop.apply mul(%15, %20) : si64
          %22 = loop.apply add(%14, %21) : si64
          %23 = loop.load %arg1[0] + %22
          loop.store %23 to %arg2[n12 + n6]
          loop.yield
        }
        loop.yield
      }
      loop.yield
    }
    return
  }
  func.func private @kernel22(%arg0: !memory.buffer<[2], i1>) {
    loop.for n0 < 2 vector 16 by 1 {
      %0 = loop.index [n0]
      %1 = loop.constant -7046029254386353131 : si64
      %2 = loop.index [u_0]
      %3 = loop.apply muladd(%0, %1, %2) : si64
      %4 = loop.constant 30 : si64
      %5 = loop.apply shift_right(%3, %4) : si64
      %6 = loop.constant 17179869183 : si64
      %7 = loop.apply and(%5, %6) : si64
      %8 = loop.apply xor(%3, %7) : si64
      %9 = loop.constant -4658895280553007687 : si64
      %10 = loop.apply mul(%8, %9) : si64
      %11 = loop.constant 27 : si64
      %12 = loop.apply shift_right(%10, %11) : si64
      %13 = loop.constant 137438953471 : si64
      %14 = loop.apply and(%12, %13) : si64
      %15 = loop.apply xor(%10, %14) : si64
      %16 = loop.constant -7723592293110705685 : si64
      %17 = loop.apply mul(%15, %16) : si64
      %18 = loop.constant 31 : si64
      %19 = loop.apply shift_right(%17, %18) : si64
      %20 = loop.constant 8589934591 : si64
      %21 = loop.apply and(%19, %20) : si64
      %22 = loop.apply xor(%17, %21) : si64
      %23 = loop.constant 1 : si64
      %24 = loop.apply mul(%22, %23) : si64
      %25 = loop.constant 40 : si64
      %26 = loop.apply shift_right(%24, %25) : si64
      %27 = loop.constant 16777215 : si64
      %28 = loop.apply and(%26, %27) : si64
      %29 = loop.apply convert(%28) : f32
      %30 = loop.constant 5.96046448E-8 : f32
      %31 = loop.apply mul(%29, %30) : f32
      %32 = loop.constant 1.000000e+00 : f32
      %33 = loop.apply lt(%31, %32) : i1
      loop.store %33 to %arg0[n0]
      loop.yield
    }
    return
  }
}
