module {
  func.func @main(%arg0: !memory.buffer<[s77, 4], f32>, %arg1: !memory.buffer<[], f32>, %arg2: !memory.buffer<[20], f32> {smelt.mutated, smelt.name = "total", smelt.state = dense_resource<total> : tensor<20xf32>}) -> (!memory.buffer<[20], f32>, !memory.buffer<[s77], bf16>) attributes {smelt.nesting = "{\22names\22: [\22x\22, \22scale\22], \22arguments\22: [null, null], \22results\22: {\22dict\22: [null, {\22list\22: [null]}], \22keys\22: [\22total\22, \22best\22]}}", torch.assume_strict_symbolic_shapes} {
    %0 = memory.constant(dense<[0.000000e+00, 1.000000e+00, 2.000000e+00, 3.000000e+00, 4.000000e+00, 5.000000e+00, 6.000000e+00, 7.000000e+00, 8.000000e+00, 9.000000e+00, 1.000000e+01, 1.100000e+01, 1.200000e+01, 1.300000e+01, 1.400000e+01, 1.500000e+01, 1.600000e+01, 1.700000e+01, 1.800000e+01, 1.900000e+01, 2.000000e+01, 2.100000e+01, 2.200000e+01, 2.300000e+01, 2.400000e+01, 2.500000e+01, 2.600000e+01, 2.700000e+01, 2.800000e+01, 2.900000e+01, 3.000000e+01, 3.100000e+01, 3.200000e+01, 3.300000e+01, 3.400000e+01, 3.500000e+01, 3.600000e+01, 3.700000e+01, 3.800000e+01, 3.900000e+01, 4.000000e+01, 4.100000e+01, 4.200000e+01, 4.300000e+01, 4.400000e+01, 4.500000e+01, 4.600000e+01, 4.700000e+01, 4.800000e+01, 4.900000e+01, 5.000000e+01, 5.100000e+01, 5.200000e+01, 5.300000e+01, 5.400000e+01, 5.500000e+01, 5.600000e+01, 5.700000e+01, 5.800000e+01, 5.900000e+01, 6.000000e+01, 6.100000e+01, 6.200000e+01, 6.300000e+01, 6.400000e+01, 6.500000e+01, 6.600000e+01, 6.700000e+01, 6.800000e+01, 6.900000e+01, 7.000000e+01, 7.100000e+01, 7.200000e+01, 7.300000e+01, 7.400000e+01, 7.500000e+01, 7.600000e+01, 7.700000e+01, 7.800000e+01, 7.900000e+01, 8.000000e+01, 8.100000e+01, 8.200000e+01, 8.300000e+01, 8.400000e+01, 8.500000e+01, 8.600000e+01, 8.700000e+01, 8.800000e+01, 8.900000e+01, 9.000000e+01, 9.100000e+01, 9.200000e+01, 9.300000e+01, 9.400000e+01, 9.500000e+01, 9.600000e+01, 9.700000e+01, 9.800000e+01, 9.900000e+01]> : tensor<100xbf16>) : !memory.buffer<[100], bf16>
    %1 = memory.constant(dense<"0x0000803F41510A3F3311D5BE26707DBF305527BF2C3C913EB8CD753FBDFF403FF6FD14BED53F69BF64CD56BF7205913BD006583F6F4E683FD7040C3EE87A42BF2C2975BF36E28CBE840A293FBF1B7D3F00000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000022F0D03EFC370CBF6FFD7FBFBF6708BFFE2DD93E78BF7D3F819C253F389395BE576D76BFB3803FBF18F41D3E8E2C6A3FA98F553FB78659BCE73B59BF5F5867BFEA0803BE2DF2433FB57F743F6C85883E00000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000074BC2ABF44C27CBFE0CACCBEE81B0E3FBBF57F3F817B063F6E46DDBEB2097EBF80E023BF44E7993E0408773FD1FD3D3F0EE726BE95146BBFA64D54BF2C43B53CA26C5A3FAC5D663FB714F43D836545BF00000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000056D173BFE62584BEF76A2C3FB8637C3F83A1C83EFAFC0FBFE5E87FBF908C04BF6D5AE13ED54E7E3F3521223F3A389EBEBC9D77BF20773CBFACD62F3EE4F76B3F6107533F5ABFFDBCFC985BBF5A5E65BF000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000"> : tensor<1x4x32xf32>) : !memory.buffer<[1, 4, 32], f32>
    %2 = kernel.compute(%arg0, %1, %arg1) {sources = "aten.matmul, aten.softmax.int, aten.mul.Tensor"} <
      in0: f32[s77, 4], in1: f32[1, 4, 32], in2: f32[], out0: f32[s77, 20], tmp0: f32[s77, 20], tmp1: f32[s77], tmp2: f32[s77, 20], tmp3: f32[s77]
      shared 1
      for i0 < s77, i1 < 20 over k0 < 4 tile 8 by 32 {
        tmp0[i0, i1] = reduce add(mul(in0[i0, k0], in1[0, k0, i1]))
      }
      for i0 < s77 over k0 < 20 {
        tmp1[i0] = reduce maximum(tmp0[i0, k0])
      }
      for i0 < s77, i1 < 20 {
        tmp2[i0, i1] = exp(sub(tmp0[i0, i1], tmp1[i0]))
      }
      for i0 < s77 over k0 < 20 {
        tmp3[i0] = div(f32 "1.0", reduce add(tmp2[i0, k0]))
      }
      for i0 < s77, i1 < 20 {
        out0[i0, i1] = mul(mul(tmp2[i0, i1], tmp3[i0]), in2[])
      }
    >
    %3 = kernel.compute(%arg2, %2) {sources = "aten.sum.dim_IntList, aten.add.Tensor"} <
      in0: f32[20], in1: f32[s77, 20], out0: f32[20]
      for i0 < 20 over k0 < s77 {
        out0[i0] = add(in0[i0], reduce add(in1[k0, i0]))
      }
    >
    %4 = kernel.compute(%2, %0) {sources = "aten.argmax, aten.index.Tensor, func.return"} <
      in0: f32[s77, 20], in1: bf16[100], out0: bf16[s77], tmp0: f32[s77], tmp1: si64[s77]
      shared 1
      for i0 < s77 over k0 < 20 {
        tmp0[i0] = reduce maximum(in0[i0, k0])
      }
      for i0 < s77 over k0 < 20 {
        v0 = in0[i0, k0]
        tmp1[i0] = reduce minimum(where(or(eq(v0, tmp0[i0]), ne(v0, v0)), [k0], si64 "20"))
      }
      for i0 < s77 {
        v0 = tmp1[i0]
        v1 = bounded(where(lt(v0, si64 "0"), add(v0, si64 "100"), v0), 100, "torch.aten.index.Tensor: an index is out of range for a dim of size 100")
        out0[i0] = in1[0] + (mul(si64 "1", v1))
      }
    >
    memory.copy %3 to %arg2
    return %3, %4 : !memory.buffer<[20], f32>, !memory.buffer<[s77], bf16>
  }
}

{-#
  dialect_resources: {
    builtin: {
      total: "0x040000000000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F"
    }
  }
#-}
