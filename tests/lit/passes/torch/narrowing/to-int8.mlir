// RUN: smelt-opt %s --torch-narrow-to-int8 | filecheck %s
// RUN: python -c "import numpy, sys; numpy.savez(sys.argv[1], numpy.float32([-1, 4.1]).repeat(4).reshape(1, 1, 8).repeat(2, 1))" %t.npz
// RUN: smelt-opt %s --torch-narrow-to-int8=calibration=%t.npz | filecheck %s --check-prefix=FIXED
// RUN: smelt-opt %s '--torch-narrow-to-int8=keep-wide="product*"' | filecheck %s --check-prefix=WIDE
// RUN: not smelt-opt %s --torch-narrow-to-int8=calibration=%s 2>&1 | filecheck %s --check-prefix=BAD

// BAD: error: cannot read {{.*}}to-int8.mlir as an .npz file
// WIDE-NOT: i8>

// A pair that sums to 1.5 takes 127 steps: 85 and 42. Each image gets its scale at run time.
// CHECK-DAG: torch.vtensor.literal({{.*}}[1.00393701], [4.960630e-01]
// CHECK-DAG: torch.aten.amin %arg0{{.*}} -> !torch.vtensor<[?,1,1],f32>
// CHECK-DAG: torch.aten.to.dtype {{.*}} -> !torch.vtensor<[?,2,8],ui8>
// CHECK:     torch.aten.convolution

// From -1 to 4.1 there are 255 steps of 0.02, and zero is the fiftieth.
// FIXED:     torch.vtensor.literal(dense<5.000000e+01> : tensor<f32>)
// FIXED-NOT: torch.aten.amin
// FIXED:     -> !torch.vtensor<[?,2,8],ui8>
func.func @convolve(%x: !torch.vtensor<[?,2,8],f32>) -> !torch.vtensor<[?,4,8],f32> {
  %w = torch.vtensor.literal(dense<[[[1.0], [0.5]], [[0.5], [1.0]], [[1.0], [-1.0]], [[0.25], [0.25]]]> : tensor<4x2x1xf32>) : !torch.vtensor<[4,2,1],f32>
  %none = torch.constant.none
  %false = torch.constant.bool false
  %zero = torch.constant.int 0
  %one = torch.constant.int 1
  %zeros = torch.prim.ListConstruct %zero : (!torch.int) -> !torch.list<int>
  %ones = torch.prim.ListConstruct %one : (!torch.int) -> !torch.list<int>
  %y = torch.aten.convolution %x, %w, %none, %ones, %zeros, %ones, %false, %zeros, %one : !torch.vtensor<[?,2,8],f32>, !torch.vtensor<[4,2,1],f32>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.list<int>, !torch.int -> !torch.vtensor<[?,4,8],f32>
  return %y : !torch.vtensor<[?,4,8],f32>
}
