"""Programs in the loop IR, which compile in milliseconds, for tests of the runtime."""

import torchsmelt

ADD = """
!rows = !memory.buffer<[s0, 4], f32>

func.func private @add(%a: !rows, %b: !rows, %sum: !rows) {
  loop.for i < s0 parallel 2 as worker {
    loop.for j < 4 vector 4 {
      %x = loop.load %a[i * 4 + j]
      %y = loop.load %b[i * 4 + j]
      %z = loop.apply add(%x, %y) : f32
      loop.store %z to %sum[i * 4 + j]
      loop.yield
    }
    loop.yield
  }
  return
}
"""

# (a, b) -> a + 2 * b, through an intermediate.
ADD_TWICE = (
    ADD
    + """
func.func @main(%a: !rows, %b: !rows) -> !rows {
  loop.check [s0 - 1], "needs a row"
  %once = memory.alloc : !rows
  loop.launch @add(%a, %b) into (%once) {sources = "aten.add", flops = #memory.sizes<[s0 * 4]>}
  %twice = memory.alloc : !rows
  loop.launch @add(%once, %b) into (%twice) {sources = "aten.add", flops = #memory.sizes<[s0 * 4]>}
  return %twice : !rows
}
"""
)

# a += b, and return a.
ADD_IN_PLACE = (
    ADD
    + """
func.func @main(%a: !rows, %b: !rows) -> (!rows {smelt.alias = 0 : i64}) {
  %sum = memory.alloc : !rows
  loop.launch @add(%a, %b) into (%sum) {overwrites = [#memory.sizes<[0, 0]>]}
  memory.copy %sum to %a
  return %a : !rows
}
"""
)

# total += x + weight, and return the total.
ACCUMULATE = (
    ADD.replace("s0", "1")
    + """
func.func @main(
    %x: !rows, %total: !rows {smelt.name = "total", smelt.state = dense<10.0> : tensor<1x4xf32>}
) -> !rows {
  %weight = memory.constant(dense_resource<weight> : tensor<1x4xf32>) : !rows
  %step = memory.alloc : !rows
  loop.launch @add(%x, %weight) into (%step)
  %new = memory.alloc : !rows
  loop.launch @add(%total, %step) into (%new)
  memory.copy %new to %total
  return %new : !rows
}

{-# dialect_resources: { builtin: { weight: "0x04000000000000000000803F0000004000004040" } } #-}
"""
)


def compiled(text, **options):
    return torchsmelt.compile(torchsmelt.parse(text, "program.mlir"), **options)


def copying(shape, dtype, marks=""):
    """A program that returns a copy of its argument."""
    type = f"!memory.buffer<{shape}, {dtype}>"
    return f"func.func @main(%x: {type} {marks}) -> ({type} {marks}) {{ return %x : {type} }}"


def weighted(weight):
    """A program that returns these bytes."""
    type = f"!memory.buffer<[{weight.size}], ui8>"
    return f"""
    func.func @main() -> {type} {{
      %weight = memory.constant(dense_resource<w> : tensor<{weight.size}xui8>) : {type}
      return %weight : {type}
    }}
    {{-# dialect_resources: {{ builtin: {{ w: "0x01000000{weight.tobytes().hex()}" }} }} #-}}
    """
