module {
  func.func @main(%arg0: !memory.buffer<[s0, 256], f32>, %arg1: !memory.buffer<[256, 64], f32>, %arg2: !memory.buffer<[4], si64>, %arg3: !memory.buffer<[4], si64>, %arg4: !memory.buffer<[s0, 64], f32> {memory.result = 0 : i64}, %arg5: !memory.buffer<[4], si64> {memory.result = 1 : i64}, %arg6: !memory.buffer<[4, 4], si64> {memory.result = 2 : i64}, %arg7: !memory.buffer<[65536], ui8> {memory.arena}) -> (!memory.buffer<[s0, 64], f32>, !memory.buffer<[4], si64>, !memory.buffer<[4, 4], si64>) {
    %0 = memory.view %arg7 shape [1, 256, 64] dtype f32 {memory.live = [0, 1]}
    loop.launch @kernel0(%arg1) into (%0) {flops = #memory.sizes<[16384]>, sources = "aten.mm (packing)"}
    %1 = memory.view %arg4 shape [s0, 64] dtype f32
    loop.launch @kernel1(%arg0, %0) into (%1) {flops = #memory.sizes<[s0 * 32768]>, sources = "aten.mm, func.return"}
    %2 = memory.view %arg5 shape [4] dtype si64
    loop.launch @kernel2(%arg2, %arg3) into (%2) {flops = #memory.sizes<[4]>, overwrites = [#memory.sizes<[0, 0]>, #memory.sizes<[0, 1]>], sources = "aten.floor_divide, func.return"}
    %3 = memory.view %arg6 shape [4, 4] dtype si64
    loop.launch @kernel3(%arg2, %arg3) into (%3) {flops = #memory.sizes<[16]>, sources = "aten.index_select, func.return"}
    return %1, %2, %3 : !memory.buffer<[s0, 64], f32>, !memory.buffer<[4], si64>, !memory.buffer<[4, 4], si64>
  }
  func.func private @kernel0(%arg0: !memory.buffer<[256, 64], f32>, %arg1: !memory.buffer<[1, 256, 64], f32>) {
    loop.for n0 < 16384 vector 16 by 2 {
      %0 = loop.load %arg0[n0]
      loop.store %0 to %arg1[n0]
      loop.yield
    }
    return
  }
  func.func private @kernel1(%arg0: !memory.buffer<[s0, 256], f32>, %arg1: !memory.buffer<[1, 256, 64], f32>, %arg2: !memory.buffer<[s0, 64], f32>) {
    loop.for n0 < min(-s0 + 2, s0) serial {
      %0 = loop.index [min(32, floordiv(max(4096, s0 * 512), 4000), max(1, min(floordiv(max(1, floordiv(s0 + 255, 256)) + 1, 2) * 2, floordiv(s0, 24))))]
      loop.let n1 = %0
      %1 = loop.index [max(1, min(floordiv(max(1, floordiv(s0 + 255, 256)) + 1, 2) * 2, floordiv(s0, 24)))]
      loop.let n2 = %1
      loop.for n3 < n1 parallel 2 as worker {
        %2 = loop.index [floordiv(n2 * n3, n1)]
        loop.let n4 = %2
        %3 = loop.index [floordiv(n2 * n3 + n2, n1) - floordiv(n2 * n3, n1)]
        loop.let n5 = %3
        loop.for n6 < n5 serial {
          %4 = loop.index [floordiv(n4 * s0 + n6 * s0, max(1, min(floordiv(max(1, floordiv(s0 + 255, 256)) + 1, 2) * 2, floordiv(s0, 24))))]
          loop.let n7 = %4
          %5 = loop.index [floordiv(n4 * s0 + n6 * s0 + s0, max(1, min(floordiv(max(1, floordiv(s0 + 255, 256)) + 1, 2) * 2, floordiv(s0, 24)))) - floordiv(n4 * s0 + n6 * s0, max(1, min(floordiv(max(1, floordiv(s0 + 255, 256)) + 1, 2) * 2, floordiv(s0, 24))))]
          loop.let n8 = %5
          loop.for n9 < n8 serial {
            loop.for n10 < 64 vector 16 by 4 {
              %6 = loop.constant 0.000000e+00 : f32
              %7 = loop.for n11 < 256 serial (%arg3: f32 = %6) -> (f32) {
                loop.prefetch %arg1[floordiv(63, n8) * n11 + floordiv(63, n8) * n9 * 256 + n11 + n9 * 256 + 16384]
                %8 = loop.load %arg0[n11 + n7 * 256 + n9 * 256]
                %9 = loop.load %arg1[n10 + n11 * 64]
                %10 = loop.apply muladd(%8, %9, %arg3) : f32
                loop.yield %10
              }
              loop.store %7 to %arg2[n10 + n7 * 64 + n9 * 64]
              loop.yield
            }
            loop.yield
          }
          loop.yield
        }
        loop.yield
      }
      loop.yield
    }
    loop.for n12 < min(1, s0 - 1) serial {
      %0 = loop.index [min(32, floordiv(max(4096, s0 * 512), 4000), max(1, min(floordiv(max(1, floordiv(s0 + 255, 256)) + 1, 2) * 2, floordiv(s0, 24))))]
      loop.let n13 = %0
      %1 = loop.index [max(1, min(floordiv(max(1, floordiv(s0 + 255, 256)) + 1, 2) * 2, floordiv(s0, 24)))]
      loop.let n14 = %1
      loop.for n15 < n13 parallel 2 as worker {
        %2 = loop.index [floordiv(n14 * n15, n13)]
        loop.let n16 = %2
        %3 = loop.index [floordiv(n14 * n15 + n14, n13) - floordiv(n14 * n15, n13)]
        loop.let n17 = %3
        loop.for n18 < n17 serial {
          %4 = loop.index [floordiv(floordiv(s0 + 5, 6) * n16 + floordiv(s0 + 5, 6) * n18, max(1, min(floordiv(max(1, floordiv(s0 + 255, 256)) + 1, 2) * 2, floordiv(s0, 24))))]
          loop.let n19 = %4
          %5 = loop.index [min(floordiv(floordiv(s0 + 5, 6) * n16 + floordiv(s0 + 5, 6) * n18 + floordiv(s0 + 5, 6), max(1, min(floordiv(max(1, floordiv(s0 + 255, 256)) + 1, 2) * 2, floordiv(s0, 24)))) * 6, s0) - n19 * 6]
          loop.let n20 = %5
          %6 = loop.index [floordiv(n20 + 5, 6)]
          loop.let n21 = %6
          loop.for n22 < n21 serial {
            loop.for n23 < 6 unrolled {
              loop.for n24 < 64 vector 16 by 4 {
                %7 = loop.constant 0.000000e+00 : f32
                %8 = loop.for n25 < 256 serial (%arg3: f32 = %7) -> (f32) {
                  loop.prefetch %arg1[floordiv(63, n21) * n22 * 256 + floordiv(63, n21) * n25 + n22 * 256 + n25 + 16384]
                  %9 = loop.load %arg0[min(n19 * 6 + n22 * 6 + n23, s0 - 1) * 256 + n25]
                  %10 = loop.load %arg1[n24 + n25 * 64]
                  %11 = loop.apply muladd(%9, %10, %arg3) : f32
                  loop.yield %11
                }
                loop.store %8 to %arg2[n19 * 384 + n22 * 384 + n23 * 64 + n24] if [-n19 * 6 - n22 * 6 - n23 + s0 - 1]
                loop.yield
              }
              loop.yield
            }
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
  func.func private @kernel2(%arg0: !memory.buffer<[4], si64>, %arg1: !memory.buffer<[4], si64>, %arg2: !memory.buffer<[4], si64>) {
    loop.for n0 < 4 vector 16 by 1 {
      %0 = loop.load %arg0[n0]
      %1 = loop.load %arg1[n0]
      %2 = loop.constant 0 : si64
      %3 = loop.apply eq(%1, %2) : i1
      %4 = loop.apply convert(%3) : si64
      %5 = loop.bounded %4 < [1], "torch.aten.floor_divide: integer division by zero"
      %6 = loop.apply add(%1, %5) : si64
      %7 = loop.apply floordiv(%0, %6) : si64
      loop.store %7 to %arg2[n0]
      loop.yield
    }
    return
  }
  func.func private @kernel3(%arg0: !memory.buffer<[4], si64>, %arg1: !memory.buffer<[4], si64>, %arg2: !memory.buffer<[4, 4], si64>) {
    loop.for n0 < 4 serial {
      loop.for n1 < 4 vector 16 by 1 {
        %0 = loop.load %arg0[n1]
        %1 = loop.bounded %0 < [9], "torch.aten.index_select: an index is out of range for a dim of size 9"
        %2 = loop.constant 0 : si64
        %3 = loop.apply mul(%1, %2) : si64
        %4 = loop.load %arg1[n0] + %3
        loop.store %4 to %arg2[n0 + n1 * 4]
        loop.yield
      }
      loop.yield
    }
    return
  }
}
