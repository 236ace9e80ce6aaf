// RUN: smelt-opt %s --torch-function-to-torch-backend-pipeline --convert-torch-to-kernels | smelt-opt | filecheck %s

// CHECK-LABEL: func.func @a_complex_tensor_is_a_buffer_of_pairs
// CHECK-SAME:    4, 2], f32> {smelt.complex}
// CHECK-NOT:     complex<
func.func @a_complex_tensor_is_a_buffer_of_pairs(%z: !torch.vtensor<[4],complex<f32>>) -> !torch.vtensor<[4],complex<f32>> {
  %square = torch.aten.mul.Tensor %z, %z : !torch.vtensor<[4],complex<f32>>, !torch.vtensor<[4],complex<f32>> -> !torch.vtensor<[4],complex<f32>>
  return %square : !torch.vtensor<[4],complex<f32>>
}

// CHECK-LABEL: func.func @small_matrices_are_shared_among_threads
// CHECK:         kernel.call "lapack"{{.*}}by_rows
func.func @small_matrices_are_shared_among_threads(%a: !torch.vtensor<[8,4,4],f32>) -> !torch.vtensor<[8],f32> {
  %det = torch.aten.linalg_det %a : !torch.vtensor<[8,4,4],f32> -> !torch.vtensor<[8],f32>
  return %det : !torch.vtensor<[8],f32>
}

// CHECK-LABEL: func.func @large_matrices_are_left_to_the_librarys_threads
// CHECK:         kernel.call "lapack"
// CHECK-NOT:     by_rows
func.func @large_matrices_are_left_to_the_librarys_threads(%a: !torch.vtensor<[8,400,400],f32>) -> !torch.vtensor<[8],f32> {
  %det = torch.aten.linalg_det %a : !torch.vtensor<[8,400,400],f32> -> !torch.vtensor<[8],f32>
  return %det : !torch.vtensor<[8],f32>
}
