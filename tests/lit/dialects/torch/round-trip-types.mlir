// RUN: smelt-opt %s | smelt-opt | filecheck %s

// CHECK: #sparse = #sparse_tensor.encoding<{ map = (d0) -> (d0 : compressed) }>

// CHECK: @tensors(!torch.vtensor, !torch.vtensor<[],i1>, !torch.vtensor<*,f32>, !torch.vtensor<[?,0],unk>, !torch.tensor<[2],bf16>)
func.func private @tensors(!torch.vtensor<*,unk>, !torch.vtensor<[],i1>, !torch.vtensor<*, f32>, !torch.vtensor<[-1, 0], unk>, !torch.tensor<[2],bf16>)

// CHECK: @dtypes(!torch.vtensor<[1],ui8>, !torch.vtensor<[1],complex<f32>>, !torch.vtensor<[1],!torch.qint8>, !torch.vtensor<[1],f8E4M3FN>)
func.func private @dtypes(!torch.vtensor<[1],ui8>, !torch.vtensor<[1],complex< f32 >>, !torch.vtensor<[1],!torch.qint8>, !torch.vtensor<[1],f8E4M3FN>)

// CHECK: @sparse(!torch.vtensor<[8],f32,#sparse>)
func.func private @sparse(!torch.vtensor<[8],f32,#sparse_tensor.encoding<{map = (d0) -> (d0 : compressed)}>>)

// CHECK: @scalars(!torch.int, !torch.float, !torch.bool, !torch.number, !torch.str, !torch.none, !torch.Device, !torch.Generator, !torch.any)
func.func private @scalars(!torch.int, !torch.float, !torch.bool, !torch.number, !torch.str, !torch.none, !torch.Device, !torch.Generator, !torch.any)

// CHECK: @containers(!torch.list<optional<vtensor<[2],f32>>>, !torch.tuple<>, !torch.dict<str, list<int>>, !torch.union<int, none>)
func.func private @containers(!torch.list<!torch.optional<vtensor<[2],f32>>>, !torch.tuple<>, !torch.dict<str,list<int>>, !torch.union<int, none>)

// CHECK: @objects(!torch.nn.Module<"__torch__.Caf\C3\A9">)
func.func private @objects(!torch.nn.Module<"__torch__.Café">)
