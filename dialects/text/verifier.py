"""The checks on a whole module, in one pass: each op, dominance, terminators and symbols."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp, StringAttr, UnregisteredOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation, OptionalDef
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoTerminator
from xdsl.utils.exceptions import VerifyException

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic, error_at
from torchsmelt.dialects.text.marks import verify_marks
from torchsmelt.dialects.text.symbols import SYMBOL_RULES, SymbolTable
from torchsmelt.dialects.torch import TorchOp

_VISIBILITIES = ("public", "private", "nested")


def verify(root: Operation) -> None:
    """Raise a CompileError at the first op that is not well formed."""
    _ModuleVerifier().verify(root)


def verify_alone(op: Operation) -> None:
    """As `verify`, for an op inside a function, which may use any value from outside itself."""
    verifier = _ModuleVerifier()
    used = (value for each in op.walk() for value in each.operands)
    verifier._visible.update(value for value in used if not op.is_ancestor(value.owner))
    verifier.verify(op)


class _ModuleVerifier:
    def __init__(self) -> None:
        self._visible: set[SSAValue] = set()
        self._terminators: dict[type[Operation], bool] = {}
        self._symbol_users: list[Operation] = []
        self._hold_low_ops: set[Operation | None] = set()

    def verify(self, op: Operation) -> None:
        if not self._visible.issuperset(op._operands):
            raise _undominated(op, self._visible)
        if op.name in SYMBOL_RULES:
            self._symbol_users.append(op)
        rule = _OWN_RULES.get("torch" if isinstance(op, TorchOp) else op.name)
        try:
            if rule:
                rule(op)
            if op.regions:
                self._verify_regions(op)
                if isinstance(op, FuncOp):
                    verify_marks(op)
            if not rule:
                _verify_with_xdsl(op)
                if op.dialect_name() in ("kernel", "loop", "memory"):
                    self._hold_low_ops.add(op.parent_op())
        except VerifyException as error:
            raise error_at(op, *map(str, error.args or ["is not well formed"])) from None

    def _verify_regions(self, op: Operation) -> None:
        outer_values, outer_users = self._visible, self._symbol_users
        if op.has_trait(IsolatedFromAbove, value_if_unregistered=False):
            self._visible = set()
        if isinstance(op, ModuleOp):
            self._symbol_users = []
        for region in op.regions:
            self._verify_region(op, region)
        if isinstance(op, ModuleOp):
            symbols = SymbolTable(op)
            for user in self._symbol_users:
                SYMBOL_RULES[user.name](user, symbols)
            if self._hold_low_ops:
                from torchsmelt.dialects.loop.verifier import verify_functions

                functions = (inner for inner in op.ops if isinstance(inner, FuncOp))
                verify_functions(op, filter(self._hold_low_ops.__contains__, functions))
        self._visible, self._symbol_users = outer_values, outer_users

    def _verify_region(self, owner: Operation, region: Region) -> None:
        needs_terminator = not owner.has_trait(NoTerminator) and owner.name != "torch.operator"
        for block, dominators in _with_dominators(region):
            inherited = [value for dominator in dominators for value in _values(dominator)]
            self._visible.update(inherited, block.args)
            for op in block.ops:
                if op.next_op is not None and (op._successors or self._is_terminator(op)):
                    raise error_at(op, "must be the last op of its block")
                self.verify(op)
                self._visible.update(op.results)
            last = block.last_op
            may_end = isinstance(last, UnregisteredOp) or self._is_terminator(last)
            if needs_terminator and not may_end:
                expected = "a return" if isinstance(owner, FuncOp) else "a terminator"
                raise error_at(owner, f"a block does not end with {expected}")
            self._visible.difference_update(inherited, _values(block))

    def _is_terminator(self, op: Operation | None) -> bool:
        if op is not None and type(op) not in self._terminators:
            self._terminators[type(op)] = op.has_trait(IsTerminator, value_if_unregistered=False)
        return op is not None and self._terminators[type(op)]


def _verify_with_xdsl(op: Operation) -> None:
    try:
        op.verify_()
    except (VerifyException, CompileError, MemoryError):
        raise
    except Exception as error:
        # xDSL's verifiers take for granted much that the generic form lets a file get wrong.
        raise VerifyException(f"is not well formed: {error}") from None


def _values(block: Block) -> list[SSAValue]:
    return [*block.args, *(result for op in block.ops for result in op.results)]


def _with_dominators(region: Region) -> Iterable[tuple[Block, Sequence[Block]]]:
    blocks = list(region.blocks)
    if len(blocks) < 2:
        return [(block, ()) for block in blocks]
    from xdsl.irdl.dominance import DominanceInfo

    dominance = DominanceInfo(region)
    return [(b, [a for a in blocks if dominance.strictly_dominates(a, b)]) for b in blocks]


def _undominated(op: Operation, visible: set[SSAValue]) -> CompileError:
    position, value = next((i, v) for i, v in enumerate(op.operands) if v not in visible)
    message = f"operand {position} is used before, or outside the region of, its definition"
    place = getattr(getattr(value, "op", value), "location", None)
    return error_at(op, message, *([Diagnostic("it is defined here", place)] if place else []))


def _spell(kinds: Iterable[Attribute]) -> str:
    return f"({', '.join(map(str, kinds))})"


def _verify_container(op: Operation) -> None:
    """xDSL's rules for modules and functions walk the body again, and quote all of it."""
    if op.operands or op.results or op.successors or len(op.regions) != 1:
        raise VerifyException("expected one region, and no operands, results or successors")
    definition = cast("IRDLOperation", op).get_irdl_definition()
    if unknown := sorted(op.properties.keys() - definition.properties.keys()):
        raise VerifyException(f"has no property named '{unknown[0]}'")
    for name, declared in definition.properties.items():
        value = op.properties.get(name)
        is_optional = isinstance(declared, OptionalDef)
        if not (is_optional if value is None else declared.constr.verifies(value)):
            raise VerifyException(f"'{name}' is missing or of the wrong kind")


def _verify_module(op: ModuleOp) -> None:
    _verify_container(op)
    if len(op.body.blocks) != 1 or op.body.block.args:
        raise VerifyException("expected one block, without arguments")


def _verify_function(op: FuncOp) -> None:
    _verify_container(op)
    if not op.is_declaration and tuple(arg.type for arg in op.args) != op.function_type.inputs.data:
        raise VerifyException(f"the body's arguments do not fit {op.function_type}")
    if not isinstance(op.parent_op(), ModuleOp | UnregisteredOp | None):
        raise VerifyException("must be directly inside a module")
    if op.sym_visibility and op.sym_visibility.data not in _VISIBILITIES:
        raise VerifyException(f"the visibility must be one of {', '.join(_VISIBILITIES)}")
    if op.is_declaration and op.sym_visibility in (None, StringAttr("public")):
        raise VerifyException("a function without a body must be private")
    kind = op.function_type
    for attributes, listed in ((op.arg_attrs, kind.inputs), (op.res_attrs, kind.outputs)):
        if attributes is not None and len(attributes) != len(listed):
            raise VerifyException("expected attributes for each argument and result, or for none")


def _verify_return(op: ReturnOp) -> None:
    if not isinstance(function := op.parent_op(), FuncOp):
        raise VerifyException("must be directly inside a function")
    if op.results or op.regions or op.successors:
        raise VerifyException("expected only operands")
    if op.operand_types != (declared := function.function_type.outputs.data):
        returned, wanted = _spell(op.operand_types), _spell(declared)
        raise VerifyException(f"returns {returned}, but the function gives {wanted}")


def _verify_call(op: CallOp) -> None:
    """xDSL's rule searches the module for each call; `SYMBOL_RULES` uses a table."""
    if op.regions or op.successors:
        raise VerifyException("expected only operands and results")


_OWN_RULES: dict[str, Callable[[Any], None]] = {
    "builtin.module": _verify_module,
    "func.call": _verify_call,
    "func.func": _verify_function,
    "func.return": _verify_return,
    "torch": TorchOp.verify_,
}
