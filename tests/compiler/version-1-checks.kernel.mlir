module {
  func.func @main(%arg0: !memory.buffer<[s0, 256], f32>, %arg1: !memory.buffer<[256, 64], f32>, %arg2: !memory.buffer<[4], si64>, %arg3: !memory.buffer<[4], si64>) -> (!memory.buffer<[s0, 64], f32>, !memory.buffer<[4], si64>, !memory.buffer<[4, 4], si64>) {
    %0 = kernel.compute(%arg1) {sources = "aten.mm (packing)"} <
      in0: f32[256, 64], out0: f32[1, 256, 64]
      for i0 < 1, i1 < 256, i2 < 64 {
        out0[i0, i1, i2] = in0[i1, i0 * 64 + i2]
      }
    >
    %1 = kernel.compute(%arg0, %0) {sources = "aten.mm, func.return"} <
      in0: f32[s0, 256], in1: f32[1, 256, 64], out0: f32[s0, 64]
      for i0 < s0, i1 < 64 over k0 < 256 tile 6 by 64 {
        out0[i0, i1] = reduce add(mul(in0[i0, k0], in1[0, k0, i1]))
      }
    >
    %2 = kernel.compute(%arg2, %arg3) {sources = "aten.floor_divide, func.return"} <
      in0: si64[4], in1: si64[4], out0: si64[4]
      for i0 < 4 {
        v0 = in1[i0]
        v1 = bounded(convert si64(eq(v0, si64 "0")), 1, "torch.aten.floor_divide: integer division by zero")
        out0[i0] = floordiv(in0[i0], add(v0, v1))
      }
    >
    %3 = kernel.compute(%arg2, %arg3) {sources = "aten.index_select, func.return"} <
      in0: si64[4], in1: si64[4], out0: si64[4, 4]
      for i0 < 4, i1 < 4 {
        v0 = bounded(in0[i0], 9, "torch.aten.index_select: an index is out of range for a dim of size 9")
        out0[i0, i1] = in1[i1] + (mul(v0, si64 "0"))
      }
    >
    return %1, %2, %3 : !memory.buffer<[s0, 64], f32>, !memory.buffer<[4], si64>, !memory.buffer<[4, 4], si64>
  }
}
