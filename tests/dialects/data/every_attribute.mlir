"test.attributes"() <{held = 1}> {
  bits = dense<[true, false, false]> : tensor<3xi1>,
  many_bits = dense<[true, false, false, true, true, false, true, true, false, true]> : tensor<10xi1>,
  all_set = dense<true> : tensor<20xi1>,
  one_bit = dense<true> : tensor<i1>,
  nibbles = dense<[1, -2]> : tensor<2xsi4>,
  empty = dense<> : tensor<0xf32>,
  lanes = dense<[1, 2]> : vector<2xi64>,
  places = dense<[3, 4]> : tensor<2xindex>,
  pairs = dense<(1.0, -2.0)> : tensor<2xcomplex<f32>>,
  elided = dense_resource<__elided__> : tensor<2xf32>,
  numbers = [-3 : i8, 200 : ui8, -3 : i32, -3 : i128, -7 : index, true, 0xFF800000 : f32, -0.5 : f16, 0.1],
  limits = [-9223372036854775808, 18446744073709551615 : ui64],
  arrays = [array<i1: true, false>, array<i32: -1, 2>, array<f64: 0.5>, array<i64>],
  maps = [
    affine_map<(d0, d1)[s0] -> (d0 + s0 * 3, d1 floordiv 2, d0 ceildiv 4, d1 mod 5, d0 - 1)>,
    affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1, d0)>,
    affine_map<(d0, d1, d2) -> (d2, d0)>, affine_map<()[s0, s1] -> (s0 * s1)>, affine_map<() -> ()>
  ],
  set = affine_set<(d0) : (d0 >= 0, d0 - 1 == 0, d0 - 2 >= 0)>,
  names = [@a, @a::@"b c"::@d, "caf\C3\A9\00\FF", "typed" : i32, unit, {inner = {}}],
  unknown = [#test.plain<1>, #test.typed<1> : tensor<2xf32>],
  types = [
    tf32, f8E5M2, f8E4M3FN, f8E8M0FNU, bf16, f80, none, complex<f64>, tuple<i1, index>, tuple<>,
    tensor<?x0x3xui8>, tensor<*xf32>, tensor<2xf32, "encoded">, vector<2x[4]xf32>, (i1) -> (),
    memref<f32>, memref<2xf32>, memref<2xf32, 1 : i32>, memref<*xf32>,
    memref<2x?xf32, strided<[?, 1], offset: 3>>, !test.type<[1]>
  ]
} : () -> () loc(callsite("callee"("a.py":1:2) at fused<"why">["b.py":3:4, "bare"]))
