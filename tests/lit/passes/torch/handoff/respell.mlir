// RUN: smelt-opt %s --torch-respell-for-hand-off --canonicalize | filecheck %s

!t = !torch.vtensor<[4],f32>

// CHECK-LABEL: func.func @trunc_is_a_ceiling_or_a_floor
// CHECK:         %[[UP:.*]] = torch.aten.ceil %arg0
// CHECK:         %[[DOWN:.*]] = torch.aten.floor %arg0
// CHECK:         torch.aten.where.self %{{.*}}, %[[UP]], %[[DOWN]]
func.func @trunc_is_a_ceiling_or_a_floor(%x: !t) -> !t {
  %y = torch.aten.trunc %x : !t -> !t
  return %y : !t
}

// CHECK-LABEL: func.func @a_sum_over_windows_is_a_scaled_mean
// CHECK:         %[[MEAN:.*]] = torch.aten.avg_pool2d {{.*}}, %none : {{.*}} -> !torch.vtensor<[1,1,1,3],f32>
// CHECK:         torch.aten.mul.Scalar %[[MEAN]]
func.func @a_sum_over_windows_is_a_scaled_mean(%x: !t) -> !torch.vtensor<[3],f32> {
  %add = torch.constant.str "add"
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %int2 = torch.constant.int 2
  %zero = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %one = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %two = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %y = torch.operator "torch.smelt.pool"(%add, %x, %two, %one, %zero, %one)
      : (!torch.str, !t, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>) -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// CHECK-LABEL: func.func @other_composites_stay
// CHECK-NEXT:    torch.aten.silu
func.func @other_composites_stay(%x: !t) -> !t {
  %y = torch.aten.silu %x : !t -> !t
  return %y : !t
}
