module {
  func.func @main(%arg0: !torch.vtensor<[?,4],f32>, %arg1: !torch.vtensor<[],f32>, %arg2: !torch.vtensor<[20],f32> {smelt.name = "total", smelt.state = dense_resource<total> : tensor<20xf32>}) -> (!torch.vtensor<[20],f32>, !torch.vtensor<[?],bf16>, !torch.vtensor<[20],f32> {smelt.update = 2 : i64}) attributes {smelt.nesting = "{\22names\22: [\22x\22, \22scale\22], \22arguments\22: [null, null], \22results\22: {\22dict\22: [null, {\22list\22: [null]}], \22keys\22: [\22total\22, \22best\22]}}", torch.assume_strict_symbolic_shapes} {
    %int20 = torch.constant.int 20
    %true = torch.constant.bool true
    %0 = torch.vtensor.literal(dense_resource<table> : tensor<100xbf16>) : !torch.vtensor<[100],bf16>
    %int1 = torch.constant.int 1
    %int0 = torch.constant.int 0
    %none = torch.constant.none
    %1 = torch.vtensor.literal(dense_resource<weight> : tensor<4x20xf32>) : !torch.vtensor<[4,20],f32>
    %2 = torch.symbolic_int "s77" {min_val = 0, max_val = 9223372036854775807} : !torch.int
    torch.bind_symbolic_shape %arg0, [%2], affine_map<()[s0] -> (s0, 4)> : !torch.vtensor<[?,4],f32>
    %3 = torch.aten.matmul %arg0, %1 : !torch.vtensor<[?,4],f32>, !torch.vtensor<[4,20],f32> -> !torch.vtensor<[?,20],f32>
    %values, %indices = torch.aten.max.dim %3, %int1, %true : !torch.vtensor<[?,20],f32>, !torch.int, !torch.bool -> !torch.vtensor<[?,1],f32>, !torch.vtensor<[?,1],si64>
    %4 = torch.aten.sub.Tensor %3, %values, %int1 : !torch.vtensor<[?,20],f32>, !torch.vtensor<[?,1],f32>, !torch.int -> !torch.vtensor<[?,20],f32>
    %5 = torch.aten.exp %4 : !torch.vtensor<[?,20],f32> -> !torch.vtensor<[?,20],f32>
    %6 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
    %7 = torch.aten.sum.dim_IntList %5, %6, %true, %none : !torch.vtensor<[?,20],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[?,1],f32>
    %8 = torch.aten.reciprocal %7 : !torch.vtensor<[?,1],f32> -> !torch.vtensor<[?,1],f32>
    %9 = torch.aten.mul.Tensor %5, %8 : !torch.vtensor<[?,20],f32>, !torch.vtensor<[?,1],f32> -> !torch.vtensor<[?,20],f32>
    %10 = torch.aten.mul.Tensor %9, %arg1 : !torch.vtensor<[?,20],f32>, !torch.vtensor<[],f32> -> !torch.vtensor<[?,20],f32>
    %11 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
    %12 = torch.aten.sum.dim_IntList %10, %11, %true, %none : !torch.vtensor<[?,20],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[1,20],f32>
    %13 = torch.prim.ListConstruct %int20 : (!torch.int) -> !torch.list<int>
    %14 = torch.aten.view %12, %13 : !torch.vtensor<[1,20],f32>, !torch.list<int> -> !torch.vtensor<[20],f32>
    %15 = torch.aten.add.Tensor %arg2, %14, %int1 : !torch.vtensor<[20],f32>, !torch.vtensor<[20],f32>, !torch.int -> !torch.vtensor<[20],f32>
    %values_0, %indices_1 = torch.aten.max.dim %10, %int1, %true : !torch.vtensor<[?,20],f32>, !torch.int, !torch.bool -> !torch.vtensor<[?,1],f32>, !torch.vtensor<[?,1],si64>
    %16 = torch.aten.size.int %arg0, %int0 : !torch.vtensor<[?,4],f32>, !torch.int -> !torch.int
    %17 = torch.prim.ListConstruct %16 : (!torch.int) -> !torch.list<int>
    %18 = torch.aten.view %indices_1, %17 : !torch.vtensor<[?,1],si64>, !torch.list<int> -> !torch.vtensor<[?],si64>
    %19 = torch.prim.ListConstruct %18 : (!torch.vtensor<[?],si64>) -> !torch.list<vtensor>
    %20 = torch.aten.index.Tensor_hacked_twin %0, %19 : !torch.vtensor<[100],bf16>, !torch.list<vtensor> -> !torch.vtensor<[?],bf16>
    return %15, %20, %15 : !torch.vtensor<[20],f32>, !torch.vtensor<[?],bf16>, !torch.vtensor<[20],f32>
  }
}

{-#
  dialect_resources: {
    builtin: {
      total: "0x040000000000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F",
      table: "0x020000000000803F004040408040A040C040E040004110412041304140415041604170418041884190419841A041A841B041B841C041C841D041D841E041E841F041F8410042044208420C421042144218421C422042244228422C423042344238423C424042444248424C425042544258425C426042644268426C427042744278427C42804282428442864288428A428C428E42904292429442964298429A429C429E42A042A242A442A642A842AA42AC42AE42B042B242B442B642B842BA42BC42BE42C042C242C442C642",
      weight: "0x040000000000803F41510A3F3311D5BE26707DBF305527BF2C3C913EB8CD753FBDFF403FF6FD14BED53F69BF64CD56BF7205913BD006583F6F4E683FD7040C3EE87A42BF2C2975BF36E28CBE840A293FBF1B7D3F22F0D03EFC370CBF6FFD7FBFBF6708BFFE2DD93E78BF7D3F819C253F389395BE576D76BFB3803FBF18F41D3E8E2C6A3FA98F553FB78659BCE73B59BF5F5867BFEA0803BE2DF2433FB57F743F6C85883E74BC2ABF44C27CBFE0CACCBEE81B0E3FBBF57F3F817B063F6E46DDBEB2097EBF80E023BF44E7993E0408773FD1FD3D3F0EE726BE95146BBFA64D54BF2C43B53CA26C5A3FAC5D663FB714F43D836545BF56D173BFE62584BEF76A2C3FB8637C3F83A1C83EFAFC0FBFE5E87FBF908C04BF6D5AE13ED54E7E3F3521223F3A389EBEBC9D77BF20773CBFACD62F3EE4F76B3F6107533F5ABFFDBCFC985BBF5A5E65BF"
    }
  }
#-}
