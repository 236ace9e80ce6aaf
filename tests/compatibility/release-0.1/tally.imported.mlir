module {
  func.func @main(%arg0: !torch.vtensor<[?,4],f32>, %arg1: !torch.vtensor<[],f32>, %arg2: !torch.vtensor<[20],f32> {smelt.name = "total", smelt.state = dense_resource<total> : tensor<20xf32>}) -> (!torch.vtensor<[20],f32>, !torch.vtensor<[?],bf16>, !torch.vtensor<[20],f32> {smelt.update = 2 : i64}) attributes {smelt.nesting = "{\22names\22: [\22x\22, \22scale\22], \22arguments\22: [null, null], \22results\22: {\22dict\22: [null, {\22list\22: [null]}], \22keys\22: [\22total\22, \22best\22]}}", torch.assume_strict_symbolic_shapes} {
    %0 = torch.symbolic_int "s77" {min_val = 0, max_val = 9223372036854775807} : !torch.int
    torch.bind_symbolic_shape %arg0, [%0], affine_map<()[s0] -> (s0, 4)> : !torch.vtensor<[?,4],f32>
    %1 = torch.vtensor.literal(dense_resource<weight> : tensor<4x20xf32>) : !torch.vtensor<[4,20],f32>
    %2 = torch.aten.matmul %arg0, %1 : !torch.vtensor<[?,4],f32>, !torch.vtensor<[4,20],f32> -> !torch.vtensor<[?,20],f32>
    %int-1 = torch.constant.int -1
    %none = torch.constant.none
    %3 = torch.aten.softmax.int %2, %int-1, %none : !torch.vtensor<[?,20],f32>, !torch.int, !torch.none -> !torch.vtensor<[?,20],f32>
    %4 = torch.aten.mul.Tensor %3, %arg1 : !torch.vtensor<[?,20],f32>, !torch.vtensor<[],f32> -> !torch.vtensor<[?,20],f32>
    %int0 = torch.constant.int 0
    %5 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
    %false = torch.constant.bool false
    %6 = torch.aten.sum.dim_IntList %4, %5, %false, %none : !torch.vtensor<[?,20],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[20],f32>
    %int1 = torch.constant.int 1
    %7 = torch.aten.add.Tensor %arg2, %6, %int1 : !torch.vtensor<[20],f32>, !torch.vtensor<[20],f32>, !torch.int -> !torch.vtensor<[20],f32>
    %8 = torch.aten.mul.Scalar %7, %int1 : !torch.vtensor<[20],f32>, !torch.int -> !torch.vtensor<[20],f32>
    %9 = torch.aten.argmax %4, %int-1, %false : !torch.vtensor<[?,20],f32>, !torch.int, !torch.bool -> !torch.vtensor<[?],si64>
    %10 = torch.vtensor.literal(dense_resource<table> : tensor<100xbf16>) : !torch.vtensor<[100],bf16>
    %11 = torch.prim.ListConstruct %9 : (!torch.vtensor<[?],si64>) -> !torch.list<optional<vtensor>>
    %12 = torch.aten.index.Tensor %10, %11 : !torch.vtensor<[100],bf16>, !torch.list<optional<vtensor>> -> !torch.vtensor<[?],bf16>
    %13 = torch.aten.copy %7, %7, %false : !torch.vtensor<[20],f32>, !torch.vtensor<[20],f32>, !torch.bool -> !torch.vtensor<[20],f32>
    return %8, %12, %13 : !torch.vtensor<[20],f32>, !torch.vtensor<[?],bf16>, !torch.vtensor<[20],f32>
  }
}

{-#
  dialect_resources: {
    builtin: {
      total: "0x040000000000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F",
      weight: "0x040000000000803F41510A3F3311D5BE26707DBF305527BF2C3C913EB8CD753FBDFF403FF6FD14BED53F69BF64CD56BF7205913BD006583F6F4E683FD7040C3EE87A42BF2C2975BF36E28CBE840A293FBF1B7D3F22F0D03EFC370CBF6FFD7FBFBF6708BFFE2DD93E78BF7D3F819C253F389395BE576D76BFB3803FBF18F41D3E8E2C6A3FA98F553FB78659BCE73B59BF5F5867BFEA0803BE2DF2433FB57F743F6C85883E74BC2ABF44C27CBFE0CACCBEE81B0E3FBBF57F3F817B063F6E46DDBEB2097EBF80E023BF44E7993E0408773FD1FD3D3F0EE726BE95146BBFA64D54BF2C43B53CA26C5A3FAC5D663FB714F43D836545BF56D173BFE62584BEF76A2C3FB8637C3F83A1C83EFAFC0FBFE5E87FBF908C04BF6D5AE13ED54E7E3F3521223F3A389EBEBC9D77BF20773CBFACD62F3EE4F76B3F6107533F5ABFFDBCFC985BBF5A5E65BF",
      table: "0x020000000000803F004040408040A040C040E040004110412041304140415041604170418041884190419841A041A841B041B841C041C841D041D841E041E841F041F8410042044208420C421042144218421C422042244228422C423042344238423C424042444248424C425042544258425C426042644268426C427042744278427C42804282428442864288428A428C428E42904292429442964298429A429C429E42A042A242A442A642A842AA42AC42AE42B042B242B442B642B842BA42BC42BE42C042C242C442C642"
    }
  }
#-}
