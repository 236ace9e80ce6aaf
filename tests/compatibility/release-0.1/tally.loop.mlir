module {
  func.func @main(%arg0: !memory.buffer<[s77, 4], f32>, %arg1: !memory.buffer<[], f32>, %arg2: !memory.buffer<[20], f32> {smelt.mutated, smelt.name = "total", smelt.state = dense_resource<total> : tensor<20xf32>}, %arg3: !memory.buffer<[20], f32> {memory.result = 0 : i64}, %arg4: !memory.buffer<[s77], bf16> {memory.result = 1 : i64}, %arg5: !memory.buffer<[42240], ui8> {memory.arena}, %arg6: !memory.buffer<[s77, 20], f32> {memory.live = [0, 2]}) -> (!memory.buffer<[20], f32>, !memory.buffer<[s77], bf16>) attributes {smelt.nesting = "{\22names\22: [\22x\22, \22scale\22], \22arguments\22: [null, null], \22results\22: {\22dict\22: [null, {\22list\22: [null]}], \22keys\22: [\22total\22, \22best\22]}}", torch.assume_strict_symbolic_shapes} {
    %0 = memory.constant(dense<[0.000000e+00, 1.000000e+00, 2.000000e+00, 3.000000e+00, 4.000000e+00, 5.000000e+00, 6.000000e+00, 7.000000e+00, 8.000000e+00, 9.000000e+00, 1.000000e+01, 1.100000e+01, 1.200000e+01, 1.300000e+01, 1.400000e+01, 1.500000e+01, 1.600000e+01, 1.700000e+01, 1.800000e+01, 1.900000e+01, 2.000000e+01, 2.100000e+01, 2.200000e+01, 2.300000e+01, 2.400000e+01, 2.500000e+01, 2.600000e+01, 2.700000e+01, 2.800000e+01, 2.900000e+01, 3.000000e+01, 3.100000e+01, 3.200000e+01, 3.300000e+01, 3.400000e+01, 3.500000e+01, 3.600000e+01, 3.700000e+01, 3.800000e+01, 3.900000e+01, 4.000000e+01, 4.100000e+01, 4.200000e+01, 4.300000e+01, 4.400000e+01, 4.500000e+01, 4.600000e+01, 4.700000e+01, 4.800000e+01, 4.900000e+01, 5.000000e+01, 5.100000e+01, 5.200000e+01, 5.300000e+01, 5.400000e+01, 5.500000e+01, 5.600000e+01, 5.700000e+01, 5.800000e+01, 5.900000e+01, 6.000000e+01, 6.100000e+01, 6.200000e+01, 6.300000e+01, 6.400000e+01, 6.500000e+01, 6.600000e+01, 6.700000e+01, 6.800000e+01, 6.900000e+01, 7.000000e+01, 7.100000e+01, 7.200000e+01, 7.300000e+01, 7.400000e+01, 7.500000e+01, 7.600000e+01, 7.700000e+01, 7.800000e+01, 7.900000e+01, 8.000000e+01, 8.100000e+01, 8.200000e+01, 8.300000e+01, 8.400000e+01, 8.500000e+01, 8.600000e+01, 8.700000e+01, 8.800000e+01, 8.900000e+01, 9.000000e+01, 9.100000e+01, 9.200000e+01, 9.300000e+01, 9.400000e+01, 9.500000e+01, 9.600000e+01, 9.700000e+01, 9.800000e+01, 9.900000e+01]> : tensor<100xbf16>) : !memory.buffer<[100], bf16>
    %1 = memory.constant(dense<"0x0000803F41510A3F3311D5BE26707DBF305527BF2C3C913EB8CD753FBDFF403FF6FD14BED53F69BF64CD56BF7205913BD006583F6F4E683FD7040C3EE87A42BF2C2975BF36E28CBE840A293FBF1B7D3F00000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000022F0D03EFC370CBF6FFD7FBFBF6708BFFE2DD93E78BF7D3F819C253F389395BE576D76BFB3803FBF18F41D3E8E2C6A3FA98F553FB78659BCE73B59BF5F5867BFEA0803BE2DF2433FB57F743F6C85883E00000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000074BC2ABF44C27CBFE0CACCBEE81B0E3FBBF57F3F817B063F6E46DDBEB2097EBF80E023BF44E7993E0408773FD1FD3D3F0EE726BE95146BBFA64D54BF2C43B53CA26C5A3FAC5D663FB714F43D836545BF00000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000056D173BFE62584BEF76A2C3FB8637C3F83A1C83EFAFC0FBFE5E87FBF908C04BF6D5AE13ED54E7E3F3521223F3A389EBEBC9D77BF20773CBFACD62F3EE4F76B3F6107533F5ABFFDBCFC985BBF5A5E65BF000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000"> : tensor<1x4x32xf32>) : !memory.buffer<[1, 4, 32], f32>
    %2 = memory.view %arg5 shape [2, 2816] dtype f32 {memory.live = [0, 0]}
    %3 = memory.view %arg5 shape [2, 96] dtype f32 offset [22528] {memory.live = [0, 0]}
    %4 = memory.view %arg5 shape [2, 96] dtype f32 offset [23296] {memory.live = [0, 0]}
    loop.launch @kernel0(%arg0, %1, %arg1) into (%arg6, %2, %3, %4) {flops = #memory.sizes<[s77 * 240]>, sources = "aten.matmul, aten.softmax.int, aten.mul.Tensor"}
    %5 = memory.view %arg3 shape [20] dtype f32
    loop.launch @kernel1(%arg2, %arg6) into (%5) {flops = #memory.sizes<[s77 * 20]>, overwrites = [#memory.sizes<[0, 0]>], sources = "aten.sum.dim_IntList, aten.add.Tensor"}
    %6 = memory.view %arg4 shape [s77] dtype bf16
    %7 = memory.view %arg5 shape [2, 1760] dtype f32 offset [28160] {memory.live = [2, 2]}
    %8 = memory.view %arg5 shape [2, 1760] dtype si64 {memory.live = [2, 2]}
    loop.launch @kernel2(%arg6, %0) into (%6, %7, %8) {flops = #memory.sizes<[s77 * 41]>, sources = "aten.argmax, aten.index.Tensor, func.return"}
    memory.copy %5 to %arg2
    return %5, %6 : !memory.buffer<[20], f32>, !memory.buffer<[s77], bf16>
  }
  func.func private @kernel0(%arg0: !memory.buffer<[s77, 4], f32>, %arg1: !memory.buffer<[1, 4, 32], f32>, %arg2: !memory.buffer<[], f32>, %arg3: !memory.buffer<[s77, 20], f32>, %arg4: !memory.buffer<[2, 2816], f32>, %arg5: !memory.buffer<[2, 96], f32>, %arg6: !memory.buffer<[2, 96], f32>) {
    %0 = loop.index [min(32, floordiv(s77 + 175, 176) * 2, floordiv(s77 + 7, 8), max(1, floordiv(floordiv(-s77, 2) + floordiv(-s77, 4) + s77 * 27, 2000)))]
    loop.let n0 = %0
    %1 = loop.index [min(floordiv(s77 + 175, 176) * 2, floordiv(s77 + 7, 8))]
    loop.let n1 = %1
    loop.for n2 < n0 parallel 2 as worker {
      %2 = loop.index [floordiv(n1 * n2, n0)]
      loop.let n3 = %2
      %3 = loop.index [floordiv(n1 * n2 + n1, n0) - floordiv(n1 * n2, n0)]
      loop.let n4 = %3
      loop.for n5 < n4 serial {
        %4 = loop.index [floordiv(floordiv(s77 + 7, 8) * n3 + floordiv(s77 + 7, 8) * n5, min(floordiv(s77 + 175, 176) * 2, floordiv(s77 + 7, 8)))]
        loop.let n6 = %4
        %5 = loop.index [min(floordiv(floordiv(s77 + 7, 8) * n3 + floordiv(s77 + 7, 8) * n5 + floordiv(s77 + 7, 8), min(floordiv(s77 + 175, 176) * 2, floordiv(s77 + 7, 8))) * 8, s77) - n6 * 8]
        loop.let n7 = %5
        loop.for n11 < max(1, floordiv(n7 + 255, 256)) serial {
          %6 = loop.index [floordiv(floordiv(n7 + 7, 8) * n11, max(1, floordiv(n7 + 255, 256)))]
          loop.let n12 = %6
          %7 = loop.index [min(floordiv(floordiv(n7 + 7, 8) * n11 + floordiv(n7 + 7, 8), max(1, floordiv(n7 + 255, 256))) * 8, n7) - n12 * 8]
          loop.let n13 = %7
          %8 = loop.index [floordiv(n13 + 7, 8)]
          loop.let n14 = %8
          loop.for n15 < n14 serial {
            loop.for n16 < 8 unrolled {
              loop.for n17 < 32 vector 16 by 2 {
                %9 = loop.constant 0.000000e+00 : f32
                %10 = loop.for n18 < 4 serial (%arg7: f32 = %9) -> (f32) {
                  %11 = loop.load %arg0[min(n12 * 8 + n15 * 8 + n16, n7 - 1) * 4 + n18 + n6 * 32]
                  %12 = loop.load %arg1[n17 + n18 * 32]
                  %13 = loop.apply muladd(%11, %12, %arg7) : f32
                  loop.yield %13
                }
                loop.store %10 to %arg4[n12 * 256 + n15 * 256 + n16 * 32 + n17 + worker * 2816] if [-n17 + 19, -n12 * 8 - n15 * 8 - n16 + n7 - 1]
                loop.yield
              }
              loop.yield
            }
            loop.yield
          }
          loop.yield
        }
        loop.for n19 < n7 serial {
          %6 = loop.constant 0xFF800000 : f32
          %7 = loop.for n20 < 20 vector 16 by 1 combine maximum (%arg7: f32 = %6) -> (f32) {
            %8 = loop.load %arg4[n19 * 32 + n20 + worker * 2816]
            %9 = loop.apply maximum(%8, %arg7) : f32
            loop.yield %9
          }
          loop.store %7 to %arg5[n19 + worker * 96]
          loop.yield
        }
        loop.for n21 < n7 serial {
          loop.for n22 < 20 vector 16 by 1 {
            %6 = loop.load %arg4[n21 * 32 + n22 + worker * 2816]
            %7 = loop.load %arg5[n21 + worker * 96]
            %8 = loop.apply sub(%6, %7) : f32
            %9 = loop.apply exp(%8) : f32
            loop.store %9 to %arg4[n21 * 32 + n22 + worker * 2816]
            loop.yield
          }
          loop.yield
        }
        loop.for n23 < n7 serial {
          %6 = loop.constant 0.000000e+00 : f32
          %7 = loop.for n24 < 20 vector 16 by 1 combine add (%arg7: f32 = %6) -> (f32) {
            %10 = loop.load %arg4[n23 * 32 + n24 + worker * 2816]
            %11 = loop.apply add(%10, %arg7) : f32
            loop.yield %11
          }
          %8 = loop.constant 1.000000e+00 : f32
          %9 = loop.apply div(%8, %7) : f32
          loop.store %9 to %arg6[n23 + worker * 96]
          loop.yield
        }
        loop.for n25 < n7 serial {
          loop.for n26 < 20 vector 16 by 1 {
            %6 = loop.load %arg4[n25 * 32 + n26 + worker * 2816]
            %7 = loop.load %arg6[n25 + worker * 96]
            %8 = loop.apply mul(%6, %7) : f32
            %9 = loop.load %arg2[0]
            %10 = loop.apply mul(%8, %9) : f32
            loop.store %10 to %arg3[n25 * 20 + n26 + n6 * 160]
            loop.yield
          }
          loop.yield
        }
        loop.yield
      }
      loop.yield
    }
    return
  }
  func.func private @kernel1(%arg0: !memory.buffer<[20], f32>, %arg1: !memory.buffer<[s77, 20], f32>, %arg2: !memory.buffer<[20], f32>) {
    %0 = loop.index [min(2, max(1, floordiv(floordiv(s77, 4) + s77 * 6, 4000)))]
    loop.let n0 = %0
    loop.for n1 < n0 parallel 2 as worker {
      %1 = loop.index [floordiv(n1 * 2, n0)]
      loop.let n2 = %1
      %2 = loop.index [floordiv(n1 * 2 + 2, n0) - floordiv(n1 * 2, n0)]
      loop.let n3 = %2
      loop.for n4 < n3 serial {
        loop.for n5 < min(-n2 * 16 - n4 * 16 + 20, 16) vector 16 by 1 {
          %3 = loop.constant 0.000000e+00 : f64
          %4 = loop.for n6 < floordiv(s77 + 63, 64) serial (%arg3: f64 = %3) -> (f64) {
            %8 = loop.constant 0.000000e+00 : f32
            %9 = loop.for n7 < min(-n6 * 64 + s77, 64) serial (%arg4: f32 = %8) -> (f32) {
              %12 = loop.load %arg1[n2 * 16 + n4 * 16 + n5 + n6 * 1280 + n7 * 20]
              %13 = loop.apply add(%12, %arg4) : f32
              loop.yield %13
            }
            %10 = loop.apply convert(%9) : f64
            %11 = loop.apply add(%10, %arg3) : f64
            loop.yield %11
          }
          %5 = loop.apply convert(%4) : f32
          %6 = loop.load %arg0[n2 * 16 + n4 * 16 + n5]
          %7 = loop.apply add(%6, %5) : f32
          loop.store %7 to %arg2[n2 * 16 + n4 * 16 + n5]
          loop.yield
        }
        loop.yield
      }
      loop.yield
    }
    return
  }
  func.func private @kernel2(%arg0: !memory.buffer<[s77, 20], f32>, %arg1: !memory.buffer<[100], bf16>, %arg2: !memory.buffer<[s77], bf16>, %arg3: !memory.buffer<[2, 1760], f32>, %arg4: !memory.buffer<[2, 1760], si64>) {
    %0 = loop.index [min(32, floordiv(s77 + 3509, 3510) * 2, max(1, floordiv(floordiv(-s77, 4) + floordiv(s77, 2) + floordiv(s77, 4) + s77 * 15, 4000)), s77)]
    loop.let n0 = %0
    %1 = loop.index [min(floordiv(s77 + 3509, 3510) * 2, s77)]
    loop.let n1 = %1
    loop.for n2 < n0 parallel 2 as worker {
      %2 = loop.index [floordiv(n1 * n2, n0)]
      loop.let n3 = %2
      %3 = loop.index [floordiv(n1 * n2 + n1, n0) - floordiv(n1 * n2, n0)]
      loop.let n4 = %3
      loop.for n5 < n4 serial {
        %4 = loop.index [floordiv(n3 * s77 + n5 * s77, min(floordiv(s77 + 3509, 3510) * 2, s77))]
        loop.let n6 = %4
        %5 = loop.index [floordiv(n3 * s77 + n5 * s77 + s77, min(floordiv(s77 + 3509, 3510) * 2, s77)) - floordiv(n3 * s77 + n5 * s77, min(floordiv(s77 + 3509, 3510) * 2, s77))]
        loop.let n7 = %5
        loop.for n10 < n7 serial {
          %6 = loop.constant 0xFF800000 : f32
          %7 = loop.for n11 < 20 vector 16 by 1 combine maximum (%arg5: f32 = %6) -> (f32) {
            %8 = loop.load %arg0[n10 * 20 + n11 + n6 * 20]
            %9 = loop.apply maximum(%8, %arg5) : f32
            loop.yield %9
          }
          loop.store %7 to %arg3[n10 + worker * 1760]
          loop.yield
        }
        loop.for n12 < n7 serial {
          %6 = loop.constant 9223372036854775807 : si64
          %7 = loop.for n13 < 20 vector 16 by 1 combine minimum (%arg5: si64 = %6) -> (si64) {
            %8 = loop.load %arg0[n12 * 20 + n13 + n6 * 20]
            %9 = loop.load %arg3[n12 + worker * 1760]
            %10 = loop.apply eq(%8, %9) : i1
            %11 = loop.apply ne(%8, %8) : i1
            %12 = loop.apply or(%10, %11) : i1
            %13 = loop.index [n13]
            %14 = loop.constant 20 : si64
            %15 = loop.apply where(%12, %13, %14) : si64
            %16 = loop.apply minimum(%15, %arg5) : si64
            loop.yield %16
          }
          loop.store %7 to %arg4[n12 + worker * 1760]
          loop.yield
        }
        loop.for n14 < n7 vector 16 by 1 {
          %6 = loop.constant 1 : si64
          %7 = loop.load %arg4[n14 + worker * 1760]
          %8 = loop.constant 0 : si64
          %9 = loop.apply lt(%7, %8) : i1
          %10 = loop.constant 100 : si64
          %11 = loop.apply add(%7, %10) : si64
          %12 = loop.apply where(%9, %11, %7) : si64
          %13 = loop.bounded %12 < [100], "torch.aten.index.Tensor: an index is out of range for a dim of size 100"
          %14 = loop.apply mul(%6, %13) : si64
          %15 = loop.load %arg1[0] + %14
          loop.store %15 to %arg2[n14 + n6]
          loop.yield
        }
        loop.yield
      }
      loop.yield
    }
    return
  }
}

{-#
  dialect_resources: {
    builtin: {
      total: "0x040000000000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F"
    }
  }
#-}
