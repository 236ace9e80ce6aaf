// RUN: smelt-opt %s --torch-decompose-complex-ops --canonicalize --verify-each | filecheck %s

!rows = !torch.vtensor<[2,8],f32>
!row = !torch.vtensor<[8],f32>

// CHECK-LABEL: func.func @softmax_subtracts_the_largest_logit
// CHECK:         %[[TOP:[a-z]+]], %{{.*}} = torch.aten.max.dim %arg0, %int1, %true
// CHECK-NEXT:    %[[SHIFTED:.*]] = torch.aten.sub.Tensor %arg0, %[[TOP]]
// CHECK-NEXT:    %[[WEIGHTS:.*]] = torch.aten.exp %[[SHIFTED]]
// CHECK:         torch.aten.sum.dim_IntList %[[WEIGHTS]], {{.*}} -> !torch.vtensor<[2,1],f32>
func.func @softmax_subtracts_the_largest_logit(%x: !rows) -> !rows {
  %last = torch.constant.int -1
  %none = torch.constant.none
  %y = torch.aten.softmax.int %x, %last, %none : !rows, !torch.int, !torch.none -> !rows
  return %y : !rows
}

// CHECK-LABEL: func.func @log_softmax_never_divides
// CHECK:         %[[SHIFTED:.*]] = torch.aten.sub.Tensor %arg0
// CHECK:         %[[TOTAL:.*]] = torch.aten.sum.dim_IntList
// CHECK-NEXT:    %[[LOG:.*]] = torch.aten.log %[[TOTAL]]
// CHECK-NEXT:    torch.aten.sub.Tensor %[[SHIFTED]], %[[LOG]]
func.func @log_softmax_never_divides(%x: !rows) -> !rows {
  %last = torch.constant.int -1
  %none = torch.constant.none
  %y = torch.aten.log_softmax.int %x, %last, %none : !rows, !torch.int, !torch.none -> !rows
  return %y : !rows
}

// CHECK-LABEL: func.func @layer_norm_centres_before_it_squares
// CHECK:         torch.aten.sum.dim_IntList
// CHECK:         %[[CENTRED:.*]] = torch.aten.sub.Tensor %arg0
// CHECK-NEXT:    torch.aten.mul.Tensor %[[CENTRED]], %[[CENTRED]]
// CHECK:         %[[SCALED:.*]] = torch.aten.mul.Tensor %{{.*}}, %arg1
// CHECK-NEXT:    torch.aten.add.Tensor %[[SCALED]], %arg2
func.func @layer_norm_centres_before_it_squares(%x: !rows, %gain: !row, %bias: !row) -> !rows {
  %width = torch.constant.int 8
  %epsilon = torch.constant.float 1.0e-5
  %false = torch.constant.bool false
  %shape = torch.prim.ListConstruct %width : (!torch.int) -> !torch.list<int>
  %y = torch.aten.layer_norm %x, %shape, %gain, %bias, %epsilon, %false
      : !rows, !torch.list<int>, !row, !row, !torch.float, !torch.bool -> !rows
  return %y : !rows
}

// CHECK-LABEL: func.func @linear_without_a_bias_is_one_product
// CHECK:         %[[TURNED:.*]] = torch.aten.permute %arg1
// CHECK-NEXT:    %[[PRODUCT:.*]] = torch.aten.mm %arg0, %[[TURNED]]
// CHECK-NEXT:    return %[[PRODUCT]]
func.func @linear_without_a_bias_is_one_product(%x: !rows, %w: !torch.vtensor<[5,8],f32>) -> !torch.vtensor<[2,5],f32> {
  %none = torch.constant.none
  %y = torch.aten.linear %x, %w, %none : !rows, !torch.vtensor<[5,8],f32>, !torch.none -> !torch.vtensor<[2,5],f32>
  return %y : !torch.vtensor<[2,5],f32>
}

// CHECK-LABEL: func.func @addmm_with_a_beta_of_zero_never_reads_its_bias
// CHECK-NEXT:    %[[PRODUCT:.*]] = torch.aten.mm %arg1, %arg2
// CHECK-NEXT:    return %[[PRODUCT]]
func.func @addmm_with_a_beta_of_zero_never_reads_its_bias(%bias: !row, %x: !rows, %w: !torch.vtensor<[8,8],f32>) -> !rows {
  %zero = torch.constant.int 0
  %one = torch.constant.int 1
  %y = torch.aten.addmm %bias, %x, %w, %zero, %one : !row, !rows, !torch.vtensor<[8,8],f32>, !torch.int, !torch.int -> !rows
  return %y : !rows
}

// CHECK-LABEL: func.func @a_string_picks_the_formula_of_gelu
// CHECK:         torch.aten.erf
// CHECK:         torch.aten.tanh
func.func @a_string_picks_the_formula_of_gelu(%x: !row) -> (!row, !row) {
  %exact = torch.constant.str "none"
  %rough = torch.constant.str "tanh"
  %a = torch.aten.gelu %x, %exact : !row, !torch.str -> !row
  %b = torch.aten.gelu %x, %rough : !row, !torch.str -> !row
  return %a, %b : !row, !row
}

// CHECK-LABEL: func.func @dropout_draws_only_in_training
// CHECK:         torch.aten.rand
// CHECK-NOT:     torch.aten.rand
// CHECK:         %[[RESCALED:.*]] = torch.aten.mul.Scalar %{{.*}}, %float2.0
// CHECK-NEXT:    return %arg0, %[[RESCALED]]
func.func @dropout_draws_only_in_training(%x: !row) -> (!row, !row) {
  %half = torch.constant.float 0.5
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %served = torch.aten.dropout %x, %half, %false : !row, !torch.float, !torch.bool -> !row
  %trained = torch.aten.dropout %x, %half, %true : !row, !torch.float, !torch.bool -> !row
  return %served, %trained : !row, !row
}

// CHECK-LABEL: func.func @an_embedding_spells_a_primitive_and_stays
// CHECK:         torch.aten.embedding %arg0, %arg1
// CHECK-NEXT:    return
func.func @an_embedding_spells_a_primitive_and_stays(%table: !torch.vtensor<[10,8],f32>, %tokens: !torch.vtensor<[2],si64>) -> !rows {
  %padding = torch.constant.int -1
  %false = torch.constant.bool false
  %y = torch.aten.embedding %table, %tokens, %padding, %false, %false
      : !torch.vtensor<[10,8],f32>, !torch.vtensor<[2],si64>, !torch.int, !torch.bool, !torch.bool -> !rows
  return %y : !rows
}

!heads = !torch.vtensor<[1,2,4,16],f32>

// CHECK-LABEL: func.func @attention_is_two_products_around_a_softmax
// CHECK:         %[[KEYS:.*]] = torch.aten.permute %arg1
// CHECK-NEXT:    %[[SCORES:.*]] = torch.aten.matmul %arg0, %[[KEYS]]
// CHECK-NEXT:    torch.aten.mul.Scalar %[[SCORES]], %float2.500000e-01
// CHECK:         torch.aten.exp
// CHECK:         torch.aten.matmul %{{.*}}, %arg2
func.func @attention_is_two_products_around_a_softmax(%q: !heads, %k: !heads, %v: !heads) -> !heads {
  %none = torch.constant.none
  %zero = torch.constant.float 0.0
  %false = torch.constant.bool false
  %y = torch.aten.scaled_dot_product_attention %q, %k, %v, %none, %zero, %false, %none, %false
      : !heads, !heads, !heads, !torch.none, !torch.float, !torch.bool, !torch.none, !torch.bool -> !heads
  return %y : !heads
}

// CHECK-LABEL: func.func @conv2d_is_the_general_convolution
// CHECK:         torch.aten.convolution %arg0, %arg1, %none
// CHECK-NEXT:    return
func.func @conv2d_is_the_general_convolution(%x: !heads, %w: !torch.vtensor<[3,2,1,1],f32>) -> !torch.vtensor<[1,3,4,16],f32> {
  %none = torch.constant.none
  %zero = torch.constant.int 0
  %one = torch.constant.int 1
  %ones = torch.prim.ListConstruct %one, %one : (!torch.int, !torch.int) -> !torch.list<int>
  %zeros = torch.prim.ListConstruct %zero, %zero : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.conv2d %x, %w, %none, %ones, %zeros, %ones, %one
      : !heads, !torch.vtensor<[3,2,1,1],f32>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int -> !torch.vtensor<[1,3,4,16],f32>
  return %y : !torch.vtensor<[1,3,4,16],f32>
}

!state = !torch.vtensor<[1,2,8],f32>
!square = !torch.vtensor<[8,8],f32>
!sequence = !torch.vtensor<[?,2,8],f32>

// CHECK-LABEL: func.func @a_recurrence_is_a_loop_after_one_product_of_all_inputs
// CHECK:         torch.aten.mm {{.*}} -> !torch.vtensor<[?,8],f32>
// CHECK:         torch.prim.Loop
// CHECK:           torch.aten.mm {{.*}} -> !torch.vtensor<[2,8],f32>
// CHECK:           %[[HIDDEN:.*]] = torch.aten.tanh
// CHECK:           %[[OUTPUTS:.*]] = torch.aten.index_put.hacked_twin
// CHECK-NEXT:      torch.prim.Loop.condition %{{.*}}, iter(%[[OUTPUTS]], %[[HIDDEN]] :
func.func @a_recurrence_is_a_loop_after_one_product_of_all_inputs(%x: !sequence, %first: !state, %w: !square) -> !sequence {
  %false = torch.constant.bool false
  %one = torch.constant.int 1
  %zero = torch.constant.float 0.0
  %weights = torch.prim.ListConstruct %w, %w : (!square, !square) -> !torch.list<vtensor>
  %y, %last = torch.operator "torch.aten.rnn_tanh.input"(%x, %first, %weights, %false, %one, %zero, %false, %false, %false)
      : (!sequence, !state, !torch.list<vtensor>, !torch.bool, !torch.int, !torch.float, !torch.bool, !torch.bool, !torch.bool) -> (!sequence, !state)
  return %y : !sequence
}
