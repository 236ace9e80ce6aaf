#map = affine_map<(d0)[s0] -> (d0 + s0 * 2)>
#sparse = #sparse_tensor.encoding<{ map = (d0, d1) -> (d0 : dense, d1 : compressed) }>
module @sample attributes {a.ints = array<i64: 1, 2>, a.list = [1, 2.000000e+00, 3 : i32, "x", 0x7FF0000000000000 : f64], a.map = #map, a.nested = {a = @scale, b}} {
  func.func private @types(!torch.any, !torch.number, !torch.Device, !torch.Generator, !torch.LinearParams, !torch.dict<str, list<optional<vtensor<[?,0],bf16>>>>, !torch.union<int, none>, !torch.tuple<>, !torch.tensor<*,complex<f64>>, !torch.vtensor<[],unk>, !torch.vtensor<[4],!torch.quint8>, !torch.vtensor<[4,4],f32,#sparse>) -> (!torch.int {a.flag})
  func.func private @scale(%arg0: !torch.nn.Module<"Scale">, %arg1: !torch.int) -> !torch.int {
    %1 = torch.prim.GetAttr %arg0["factor"] : !torch.nn.Module<"Scale"> -> !torch.int
    torch.prim.SetAttr %arg0["factor"] = %arg1 : !torch.nn.Module<"Scale">, !torch.int
    %2 = torch.prim.CallMethod %arg0["forward"] (%1) : !torch.nn.Module<"Scale">, (!torch.int) -> !torch.int
    %3 = torch.prim.CreateObject !torch.nn.Module<"Scale">
    %4 = torch.prim.Enter %3 : !torch.nn.Module<"Scale">
    %5 = torch.prim.Exit %3 : !torch.nn.Module<"Scale"> -> !torch.tensor
    %6 = torch.prim.Load "k" : !torch.int
    torch.prim.Store "k", %arg1 : !torch.int
    %7 = torch.global_slot.get @count : !torch.int
    torch.global_slot.set @count = %2 : !torch.int
    return %2 : !torch.int
  }
  torch.class_type @Scale {
    torch.attr private "factor" : !torch.int
    torch.method "forward", @scale
  }
  %int7 = torch.constant.int 7
  %0 = torch.nn_module {
    torch.slot "factor", %int7 : !torch.int
  } : !torch.nn.Module<"Scale">
  torch.global_slot "private" @count : !torch.int
  torch.global_slot.module_initializer {
    %int0 = torch.constant.int 0
    torch.initialize.global_slots [
      @count(%int0 : !torch.int)
    ]
  }
  func.func @"odd name"(%arg0: !torch.int) -> !torch.int {
    %f = constant @"odd name" : (!torch.int) -> !torch.int
    %1 = call_indirect %f(%arg0) : (!torch.int) -> !torch.int
    %2 = call @"odd name"(%1) : (!torch.int) -> !torch.int
    return %2 : !torch.int
  }
  func.func @constants() {
    %int-9223372036854775808 = torch.constant.int -9223372036854775808
    %int7_0 = torch.constant.int 7 {a.note = "caf\C3\A9 \FF\0A\22\\"}
    %float9.999990e-07 = torch.constant.float 9.9999999999999995E-7
    %float-Inf = torch.constant.float 0xFFF0000000000000
    %float-0.000000e00 = torch.constant.float -0.000000e+00
    %true = torch.constant.bool true
    %none = torch.constant.none
    %str = torch.constant.str "100%x"
    %cuda3A0 = torch.constant.device "cuda:0"
    %1 = "torch.constant.number"() <{value = 2.500000e+00 : f64}> : () -> !torch.number
    %2 = torch.vtensor.literal(dense<[[1, -2], [3, 4]]> : tensor<2x2xsi8>) : !torch.vtensor<[2,2],si8>
    %3 = torch.vtensor.literal(dense<[(1.000000e+00,1.000000e-01), (2.000000e+00,3.000000e+00)]> : tensor<2xcomplex<f32>>) : !torch.vtensor<[2],complex<f32>>
    %4 = torch.vtensor.literal(dense<> : tensor<0x2xf32>) : !torch.vtensor<[0,2],f32>
    %5 = torch.tensor.literal(dense<4> : tensor<3xi64>) : !torch.tensor
    %6 = torch.vtensor.literal(dense_resource<"a weight"> : tensor<2xf32>) : !torch.vtensor<[2],f32>
    %7 = torch.vtensor.literal(dense_resource<__elided__> : tensor<9xf16>) : !torch.vtensor<[9],f16>
    %8 = torch.vtensor.literal(dense_resource<absent> : tensor<9xf16>) : !torch.vtensor<[9],f16>
    %9 = torch.vtensor.literal(dense_resource<mask> : tensor<2xi1>) : !torch.vtensor<[2],i1>
    return
  }
  func.func @containers(%arg0: !torch.int, %arg1: !torch.str, %arg2: !torch.vtensor) {
    %1 = torch.prim.ListConstruct  : () -> !torch.list<int>
    %2 = torch.prim.ListConstruct %arg0, %arg0 : (!torch.int, !torch.int) -> !torch.list<int>
    %3:2 = torch.prim.ListUnpack %2 : !torch.list<int> -> !torch.int, !torch.int
    %4 = torch.prim.TupleConstruct %3#1, %arg1 : !torch.int, !torch.str -> !torch.tuple<int, str>
    %5 = torch.prim.DictConstruct keys(%arg1 : !torch.str) values(%arg0 : !torch.int) -> !torch.dict<str, int>
    %6 = torch.derefine %arg0 : !torch.int to !torch.optional<int>
    %7 = torch.prim.unchecked_cast %6 : !torch.optional<int> -> !torch.int
    %8 = torch.prim.Uninitialized : !torch.int
    torch.prim.Print(%arg0, %arg1) : !torch.int, !torch.str
    %9 = torch.prim.tolist(%arg2, %arg0) : !torch.vtensor, !torch.int -> !torch.list<int>
    %10 = torch.aten.format(%arg1, %arg0) : !torch.str, !torch.int -> !torch.str
    %11 = torch.linear_params.create %arg2 : !torch.vtensor
    return
  }
  func.func @control(%arg0: !torch.int, %arg1: !torch.bool, %arg2: !torch.vtensor<[?,?],f32> {torch.type_bound = !torch.vtensor<[?,6],f32>}) -> !torch.vtensor<[?,?],f32> {
    %1 = torch.symbolic_int "s0" {min_val = 2, max_val = 64} : !torch.int
    torch.bind_symbolic_shape %arg2, [%1, %1], affine_map<()[s0, s1] -> (s0 * s1 - 1, (s0 + 1) floordiv s1 - s0 * 3)> : !torch.vtensor<[?,?],f32>
    torch.runtime.assert %arg1, "it holds"
    %2 = torch.copy.to_tensor %arg2 : !torch.tensor<[?,?],f32>
    torch.overwrite.tensor.contents %arg2 overwrites %2 : !torch.vtensor<[?,?],f32>, !torch.tensor<[?,?],f32>
    %3 = torch.copy.to_vtensor %2 : !torch.vtensor<[?,?],f32>
    %4 = torch.tensor_static_info_cast %3 : !torch.vtensor<[?,?],f32> to !torch.vtensor
    %values, %indices = torch.aten.max.dim %4, %arg0, %arg1 : !torch.vtensor, !torch.int, !torch.bool -> !torch.vtensor, !torch.vtensor
    %5 = torch.prim.Loop %arg0, %arg1, init(%arg2) {
    ^bb0(%arg3: !torch.int, %arg4: !torch.vtensor<[?,?],f32>):
      %8 = torch.prim.If %arg1 -> (!torch.vtensor<[?,?],f32>) {
        %int7_0 = torch.constant.int 7
        %9 = func.call @"odd name"(%int7_0) : (!torch.int) -> !torch.int
        torch.prim.If.yield %arg4 : !torch.vtensor<[?,?],f32>
      } else {
        %9 = torch.operator "mylib.twice"(%arg4) {a.k = 1 : si64} : (!torch.vtensor<[?,?],f32>) -> !torch.vtensor<[?,?],f32> 
        torch.prim.If.yield %9 : !torch.vtensor<[?,?],f32>
      }
      torch.prim.Loop.condition %arg1, iter(%8 : !torch.vtensor<[?,?],f32>)
    } : (!torch.int, !torch.bool, !torch.vtensor<[?,?],f32>) -> !torch.vtensor<[?,?],f32>
    %6 = torch.operator "onnx.If"(%arg1) : (!torch.bool) -> !torch.int {
      torch.operator_terminator %arg0 : !torch.int
    }, {
    ^bb0(%arg3: !torch.int):
      torch.operator_terminator %arg3 : !torch.int
    }
    %7 = torch.shape.calculate {
      torch.shape.calculate.yield %4 : !torch.vtensor
    } shapes {
      %8 = torch.aten.size %4 : !torch.vtensor -> !torch.list<int>
      torch.shape.calculate.yield.shapes %8 : !torch.list<int>
    } : !torch.vtensor
    return %5 : !torch.vtensor<[?,?],f32>
  }
}

{-#
  dialect_resources: {
    builtin: {
      "a weight": "0x400000000000803F00000040",
      mask: "0x010000000100"
    }
  }
#-}
