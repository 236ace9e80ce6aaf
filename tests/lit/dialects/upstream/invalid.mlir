// RUN: smelt-opt %s --split-input-file --verify-diagnostics

func.func @too_few_indices(%x: tensor<2x2xf32>, %i: index) {
  // expected-error @below {{expected 2 values of type index}}
  %e = tensor.extract %x[%i] : tensor<2x2xf32>
  return
}

// -----

func.func @a_map_of_the_wrong_rank(%x: tensor<2x2xf32>) {
  // expected-error @below {{indexing map 0 must take 1 loops to 2 indices}}
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<2x2xf32>) {
  ^bb0(%old: f32):
    linalg.yield %old : f32
  } -> tensor<2x2xf32>
  return
}

// -----

func.func @a_result_unlike_its_output(%f: f32, %x: tensor<2xf32>) {
  // expected-error @below {{its results must have the types of its outputs}}
  %y = linalg.fill ins(%f : f32) outs(%x : tensor<2xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @a_slice_without_its_sizes(%x: tensor<2xf32>) {
  // expected-error @below {{expected an array of integers}}
  %y = "tensor.extract_slice"(%x) : (tensor<2xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @a_constant_of_another_type() {
  // expected-error @below {{expected only a result, of type tensor<2xf32>}}
  %y = "arith.constant"() <{value = dense<1.0> : tensor<2xf32>}> : () -> tensor<3xf32>
  return
}
