module {
  func.func @main(%arg0: !memory.buffer<[s77, 4], f32>, %arg1: !memory.buffer<[3], si64>, %arg2: !memory.buffer<[3, 4], f32> {smelt.mutated}) -> (!memory.buffer<[s77, 8], f32>, !memory.buffer<[s77, 4], si64>, !memory.buffer<[s77, 4], f32>, !memory.buffer<[s77, 4], f32>, !memory.buffer<[u0], f32>, !memory.buffer<[2], i1>) attributes {torch.assume_strict_symbolic_shapes} {
    loop.check [s77 - 1], "s77 must be at least 1"
    %0 = memory.constant(dense<[[[0.000000e+00, 6.250000e-02, 1.250000e-01, 1.875000e-01, 2.500000e-01, 3.125000e-01, 3.750000e-01, 4.375000e-01, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00], [5.000000e-01, 5.625000e-01, 6.250000e-01, 6.875000e-01, 7.500000e-01, 8.125000e-01, 8.750000e-01, 9.375000e-01, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00], [1.000000e+00, 1.062500e+00, 1.125000e+00, 1.187500e+00, 1.250000e+00, 1.312500e+00, 1.375000e+00, 1.437500e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00], [1.500000e+00, 1.562500e+00, 1.625000e+00, 1.687500e+00, 1.750000e+00, 1.812500e+00, 1.875000e+00, 1.937500e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00]]]> : tensor<1x4x16xf32>) : !memory.buffer<[1, 4, 16], f32>
    %1 = kernel.compute(%arg1, %arg0) {sources = "aten.index.Tensor, aten.cumsum"} <
      in0: si64[3], in1: f32[s77, 4], out0: f64[3, 4]
      for i0 < 3, i1 < 4 ordered {
        v0 = in0[i0]
        v1 = bounded(where(lt(v0, si64 "0"), add(v0, [s77]), v0), s77, "torch.aten.index.Tensor: an index is out of range for a dim of size s77")
        out0[i0, i1] = add(out0[i0, i1 - 1] if [i1 - 1], convert f64(in1[0, i1] + (mul(si64 "4", v1))))
      }
    >
    %2 = kernel.compute(%arg2, %arg1, %1) {sources = "aten.cumsum"} <
      in0: f32[3, 4], in1: si64[3], in2: f64[3, 4], out0: f32[3, 4] = in0
      for i0 < 3 ordered, i1 < 4 {
        v0 = in1[i0]
        v1 = bounded(v0, 3, "torch.aten.index_add: an index is out of range for a dim of size 3")
        out0[0, i1] + (mul(si64 "4", v1)) = where(eq(v1, v0), add(out0[0, i1] + (mul(si64 "4", v1)), convert f32(in2[i0, i1])), out0[0, i1] + (mul(si64 "4", v1)))
      }
    >
    %3 = kernel.compute(%arg0) {sources = "aten.sum (partial)"} <
      in0: f32[s77, 4], out0: f32[16]
      for i0 < 16 over k0 < min(-floordiv(s77 + 255, 256) * i0 * 64 + s77 * 4, floordiv(s77 + 255, 256) * 64) {
        v0 = in0[floordiv(s77 + 255, 256) * i0 * 16 + floordiv(k0, 4), -floordiv(k0, 4) * 4 + k0]
        out0[i0] = reduce add(v0)
      }
    >
    %4 = kernel.compute(%3) {sources = "aten.sum, aten.gt.Scalar, aten.Bool.Tensor"} <
      in0: f32[16], out0: si64[]
      for over k0 < 16 {
        out0[] = convert si64(gt(reduce add(in0[k0]), f32 "0.0"))
      }
    >
    %5 = loop.load %4[0]
    loop.let s0 = %5
    %6 = loop.index [s0 - 1]
    %7 = loop.index [0]
    %8 = loop.apply ge(%6, %7) : i1
    %9 = loop.if %8 -> (!memory.buffer<[s77, 4], f32>) {
      %31 = kernel.compute(%arg0) {sources = "aten.neg, prim.If.yield"} <
        in0: f32[s77, 4], out0: f32[s77, 4]
        for i0 < s77, i1 < 4 {
          out0[i0, i1] = neg(in0[i0, i1])
        }
      >
      loop.yield %31
    } else {
      %31 = kernel.compute(%arg0) {sources = "aten.exp, prim.If.yield"} <
        in0: f32[s77, 4], out0: f32[s77, 4]
        for i0 < s77, i1 < 4 {
          out0[i0, i1] = exp(in0[i0, i1])
        }
      >
      loop.yield %31
    }
    %10 = kernel.compute(%arg1) {sources = "aten.mul.Scalar, aten.lt.Scalar, aten.Bool.Tensor"} <
      in0: si64[3], out0: si64[]
      for {
        out0[] = convert si64(lt(mul(in0[0], si64 "0"), si64 "3"))
      }
    >
    %11 = loop.load %10[0]
    loop.let s1 = %11
    %12 = kernel.compute(%arg1) {sources = "aten.mul.Scalar, prim.Loop"} <
      in0: si64[3], out0: si64[]
      for {
        out0[] = mul(in0[0], si64 "0")
      }
    >
    %13 = loop.index [s1 - 1]
    %14 = loop.index [0]
    %15 = loop.apply ge(%13, %14) : i1
    %16:3 = loop.for s2 < 9223372036854775807 while (%arg3: i1 = %15, %arg4: !memory.buffer<[], si64> = %12, %arg5: !memory.buffer<[s77, 4], f32> = %arg0) -> (i1, !memory.buffer<[], si64>, !memory.buffer<[s77, 4], f32>) {
      %31 = kernel.compute(%arg4) {sources = "aten.add.Scalar, aten.lt.Scalar, aten.Bool.Tensor"} <
        in0: si64[], out0: si64[]
        for {
          out0[] = convert si64(lt(add(in0[], si64 "1"), si64 "3"))
        }
      >
      %32 = loop.load %31[0]
      loop.let s3 = %32
      %33 = kernel.compute(%arg4) {sources = "aten.add.Scalar, prim.Loop.condition"} <
        in0: si64[], out0: si64[]
        for {
          out0[] = add(in0[], si64 "1")
        }
      >
      %34 = kernel.compute(%arg5) {sources = "aten.mul.Scalar, prim.Loop.condition"} <
        in0: f32[s77, 4], out0: f32[s77, 4]
        for i0 < s77, i1 < 4 {
          out0[i0, i1] = mul(in0[i0, i1], f32 "2.0")
        }
      >
      %35 = loop.index [s3 - 1]
      %36 = loop.index [0]
      %37 = loop.apply ge(%35, %36) : i1
      loop.yield %37, %33, %34
    }
    %17 = loop.draw : si64
    loop.let u_0 = %17
    %18 = kernel.compute(%arg0) {sources = "aten.argsort"} <
      in0: f32[s77, 4], out0: f32[4, s77]
      for i0 < 4, i1 < s77 {
        out0[i0, i1] = in0[i1, i0]
      }
    >
    %19 = kernel.argsort %18 descending 0 : i64 : !memory.buffer<[4, s77], f32> -> !memory.buffer<[4, s77], si64>
    %20 = kernel.compute(%arg0) {sources = "aten.gt.Scalar (partial)"} <
      in0: f32[s77, 4], out0: si64[16]
      for i0 < 16 over k0 < min(-floordiv(s77 + 255, 256) * i0 * 64 + s77 * 4, floordiv(s77 + 255, 256) * 64) {
        v0 = in0[floordiv(s77 + 255, 256) * i0 * 16 + floordiv(k0, 4), -floordiv(k0, 4) * 4 + k0]
        out0[i0] = reduce add(convert si64(gt(v0, f32 "0.0")))
      }
    >
    %21 = kernel.compute(%20) {sources = "aten.gt.Scalar, aten.index.Tensor"} <
      in0: si64[16], out0: si64[]
      for over k0 < 16 {
        out0[] = reduce add(in0[k0])
      }
    >
    %22 = loop.load %21[0]
    loop.let u0 = %22
    %23 = kernel.compute(%arg0) {sources = "aten.gt.Scalar, aten.index.Tensor"} <
      in0: f32[s77, 4], out0: si64[s77 * 4]
      for i0 < s77 * 4 ordered {
        v0 = convert si64(gt(in0[floordiv(i0, 4), -floordiv(i0, 4) * 4 + i0], f32 "0.0"))
        out0[i0] = add(out0[i0 - 1] if [i0 - 1], v0)
      }
    >
    %24 = kernel.compute(%arg0, %23) {sources = "aten.gt.Scalar, aten.index.Tensor"} <
      in0: f32[s77, 4], in1: si64[s77 * 4], out0: si64[s77, 4]
      for i0 < s77, i1 < 4 {
        v0 = in1[i0 * 4 + i1]
        out0[i0, i1] = where(and(gt(in0[i0, i1], f32 "0.0"), le(v0, [u0])), v0, si64 "0")
      }
    >
    loop.check [u0 + 1], "torch.aten.index.Tensor: shape [u0 + 1] has a negative size"
    %25 = kernel.compute() {sources = "aten.index.Tensor"} <
      out0: si64[u0 + 1]
      for i0 < u0 + 1 {
        out0[i0] = si64 "-1"
      }
    >
    loop.check [max(-s77 * 4, u0)], "torch.aten.index.Tensor: an indexed dim is empty"
    %26 = kernel.compute(%25, %24) {sources = "aten.index.Tensor"} <
      in0: si64[u0 + 1], in1: si64[s77, 4], out0: si64[u0 + 1] = in0
      for i0 < s77 * 4 ordered {
        v0 = in1[floordiv(i0, 4), -floordiv(i0, 4) * 4 + i0]
        v1 = where(lt(v0, si64 "0"), add(v0, [u0 + 1]), v0)
        v2 = bounded(v1, u0 + 1, "torch.aten.index.Tensor: an index is out of range for a dim of size u0 + 1")
        out0[0] + (mul(si64 "1", v2)) = where(eq(v2, v1), [i0], out0[0] + (mul(si64 "1", v2)))
      }
    >
    loop.check [u0], "torch.aten.index.Tensor: u0 elements from index 1 do not fit in dim 0 of size u0 + 1"
    loop.check [max(-u0, s77 * 4 - 1)], "torch.aten.index.Tensor: an indexed dim is empty"
    %27 = kernel.compute(%arg0, %0) {sources = "aten.matmul, aten.softmax.int, func.return"} <
      in0: f32[s77, 4], in1: f32[1, 4, 16], out0: f32[s77, 8], tmp0: f32[s77, 8], tmp1: f32[s77], tmp2: f32[s77, 8], tmp3: f32[s77]
      shared 1
      for i0 < s77, i1 < 8 over k0 < 4 tile 8 by 16 {
        tmp0[i0, i1] = reduce add(mul(in0[i0, k0], in1[0, k0, i1]))
      }
      for i0 < s77 over k0 < 8 {
        tmp1[i0] = reduce maximum(tmp0[i0, k0])
      }
      for i0 < s77, i1 < 8 {
        tmp2[i0, i1] = exp(sub(tmp0[i0, i1], tmp1[i0]))
      }
      for i0 < s77 over k0 < 8 {
        tmp3[i0] = div(f32 "1.0", reduce add(tmp2[i0, k0]))
      }
      for i0 < s77, i1 < 8 {
        out0[i0, i1] = mul(tmp2[i0, i1], tmp3[i0])
      }
    >
    %28 = kernel.compute(%19) {sources = "func.return"} <
      in0: si64[4, s77], out0: si64[s77, 4]
      for i0 < s77, i1 < 4 {
        out0[i0, i1] = in0[i1, i0]
      }
    >
    %29 = kernel.compute(%26, %arg0) {sources = "aten.index.Tensor, func.return"} <
      in0: si64[u0 + 1], in1: f32[s77, 4], out0: f32[u0], tmp0: si64[u0], tmp1: si64[u0]
      shared 1
      for i0 < u0 {
        tmp0[i0] = floordiv(in0[i0 + 1], si64 "4")
      }
      for i0 < u0 {
        tmp1[i0] = sub(in0[i0 + 1], mul(tmp0[i0], si64 "4"))
      }
      for i0 < u0 {
        v0 = tmp0[i0]
        v1 = bounded(where(lt(v0, si64 "0"), add(v0, [s77]), v0), s77, "torch.aten.index.Tensor: an index is out of range for a dim of size s77")
        v2 = tmp1[i0]
        v3 = bounded(where(lt(v2, si64 "0"), add(v2, si64 "4"), v2), 4, "torch.aten.index.Tensor: an index is out of range for a dim of size 4")
        out0[i0] = in1[0, 0] + (add(mul(si64 "4", v1), mul(si64 "1", v3)))
      }
    >
    %30 = kernel.compute() {sources = "aten.rand, aten.lt.Scalar, func.return"} <
      out0: i1[2]
      for i0 < 2 {
        v0 = muladd([i0], si64 "-7046029254386353131", [u_0])
        v1 = mul(xor(v0, and(shift_right(v0, si64 "30"), si64 "17179869183")), si64 "-4658895280553007687")
        v2 = mul(xor(v1, and(shift_right(v1, si64 "27"), si64 "137438953471")), si64 "-7723592293110705685")
        v3 = mul(xor(v2, and(shift_right(v2, si64 "31"), si64 "8589934591")), si64 "1")
        v4 = mul(convert f32(and(shift_right(v3, si64 "40"), si64 "16777215")), f32 "5.960464477539063e-08")
        out0[i0] = lt(v4, f32 "1.0")
      }
    >
    memory.copy %2 to %arg2
    return %27, %28, %9, %16#2, %29, %30 : !memory.buffer<[s77, 8], f32>, !memory.buffer<[s77, 4], si64>, !memory.buffer<[s77, 4], f32>, !memory.buffer<[s77, 4], f32>, !memory.buffer<[u0], f32>, !memory.buffer<[2], i1>
  }
}
