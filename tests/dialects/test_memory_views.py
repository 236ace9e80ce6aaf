"""What a view leaves out follows its operand."""

from xdsl.rewriter import Rewriter

import torchsmelt
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.memory import BufferType, ViewOp


def test_changing_an_operands_dtype_changes_the_views():
    module = torchsmelt.parse("""
        func.func @main() {
          %storage = memory.alloc : !memory.buffer<[8], f32>
          %square = memory.view %storage shape [2, 2]
          %shifted = memory.view %square offset [0]
          %rebased = memory.ensure_zero_offset %shifted
          memory.copy %rebased to %rebased
          return
        }""")
    storage = module.body.block.first_op.body.block.first_op.result
    Rewriter.replace_value_with_new_type(storage, BufferType.of([8], DType.float16))
    torchsmelt.PassManager("memory-check-bounds,memory-lower-views").run(module)
    (view,) = (op for op in module.walk() if isinstance(op, ViewOp))
    assert view.result.type == BufferType.of([2, 2], DType.float16)
