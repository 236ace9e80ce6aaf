"""Host functions: their arguments and results, and the run-time checks in them."""

from collections.abc import Iterator, Mapping
from itertools import takewhile

from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation
from xdsl.rewriter import InsertPoint

from torchsmelt.dialects.core.sizes import Size, Symbol, Truth, margin, symbols
from torchsmelt.dialects.diagnostics import error_at, source_name
from torchsmelt.dialects.loop import CheckOp, ForOp, IfOp
from torchsmelt.dialects.memory import BufferType, buffer_type
from torchsmelt.passes.general.builder import insert


def host_functions(module: ModuleOp) -> list[FuncOp]:
    """The public functions over buffers."""

    def is_host(function: FuncOp) -> bool:
        types = (*function.function_type.inputs, *function.function_type.outputs)
        returns = len(function.body.blocks) == 1 and function.get_return_op() is not None
        return returns and all(isinstance(type, BufferType) for type in types)

    return [op for op in module.ops if isinstance(op, FuncOp) and is_public(op) and is_host(op)]


def is_public(function: FuncOp) -> bool:
    return function.sym_visibility is None or function.sym_visibility.data == "public"


def blocks_in(block: Block) -> Iterator[Block]:
    """The block, and those of the branches and loops in it."""
    yield block
    for op in block.ops:
        if isinstance(op, IfOp | ForOp):
            for region in op.regions:
                yield from blocks_in(region.block)


def integer(attributes: Mapping[str, Attribute], name: str) -> int | None:
    attribute = attributes.get(name)
    return attribute.value.data if isinstance(attribute, IntegerAttr) else None


def argument_symbols(function: FuncOp) -> frozenset[Symbol]:
    """The symbols whose values are known as soon as the function is called."""
    return symbols(*(size for argument in function.args for size in buffer_type(argument).shape))


def leading_checks(function: FuncOp) -> list[CheckOp]:
    leading = takewhile(lambda op: isinstance(op, CheckOp), function.body.block.ops)
    return [op for op in leading if isinstance(op, CheckOp)]


def after_leading_checks(function: FuncOp) -> InsertPoint:
    checks = leading_checks(function)
    return InsertPoint.after(checks[-1]) if checks else InsertPoint.at_start(function.body.block)


class Requirements:
    """Refuses what provably fails in a function, and adds run-time checks for the undecided."""

    def __init__(self, function: FuncOp) -> None:
        self._function = function
        self._known = argument_symbols(function)
        checks = leading_checks(function)
        self._checked: set[Size] = {size for check in checks for size in check.margins.data}

    def require(self, op: Operation, truth: Truth, complaint: str) -> None:
        if truth is False:
            raise error_at(op, complaint)
        if truth is True or (size := margin(truth)) in self._checked:
            return
        point = InsertPoint.before(op)
        if op.parent is self._function.body.block and symbols(size) <= self._known:
            # At the top, it fails before anything is written.
            point = after_leading_checks(self._function)
            self._checked.add(size)
        insert(CheckOp.of([size], f"{source_name(op)}: {complaint}"), point, op)
