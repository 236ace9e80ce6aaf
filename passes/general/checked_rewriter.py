"""The rewriter that plug-ins get: it infers result types, and checks what each rewrite does."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any

from xdsl.context import Context
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from torchsmelt.dialects import torch
from torchsmelt.dialects.core.sizes import Condition, Expr
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.semantics.definitions import find_definition
from torchsmelt.dialects.semantics.facts import RUN_TIME_FLOAT, Fact, TensorFact
from torchsmelt.dialects.semantics.inference import infer
from torchsmelt.dialects.semantics.tracing import Assumptions, Rejected
from torchsmelt.dialects.text.verifier import verify_alone
from torchsmelt.dialects.torch import types
from torchsmelt.dialects.torch.names import misspelling
from torchsmelt.dialects.torch.schemas import Argument
from torchsmelt.dialects.torch.verification import SIMPLE_TYPES, mismatch
from torchsmelt.passes.general.builder import ValueLike, can_cast
from torchsmelt.passes.general.rewriter import Rewrite, Rewriter
from torchsmelt.passes.manager.errors import InternalError
from torchsmelt.passes.manager.plugin import plugin_of
from torchsmelt.passes.torch.refinement.attributes import default_float_at
from torchsmelt.passes.torch.refinement.local_inference import LocalFacts
from torchsmelt.passes.torch.refinement.type_facts import type_of

_ANY_TENSOR = types.ValueTensorType(None, None)


def apply_rewrites(context: Context, root: Operation, rewrites: Mapping[str, Rewrite]) -> None:
    """For a plug-in's pass: apply rewrites, given by op name, until none matches."""
    listed = {name.removeprefix("torch."): [rewrite] for name, rewrite in rewrites.items()}
    CheckedRewriter(context, root, listed).run()


class CheckedRewriter(Rewriter):
    """Tries a plug-in's rewrites, and then the built-in ones, which it trusts."""

    def __init__(
        self,
        context: Context,
        root: Operation,
        rewrites: Mapping[str, Sequence[Rewrite]],
        built_in: Callable[[str], Sequence[Rewrite]] = lambda name: (),
    ) -> None:
        self._context, self._operators = context, plugin_of(context).operators
        self._touched: list[Operation] = []
        for name in rewrites:
            self._require_name(name)
        own = {name: [*map(self._checked, listed)] for name, listed in rewrites.items()}
        super().__init__(root, lambda name: (*own.get(name, ()), *built_in(name)), self._operators)

    def emit(self, name: str, *operands: ValueLike, to: Attribute | None = None) -> Any:
        """Insert an op, and give its result, or a tuple if it has several.

        Without `to`, the result types are worked out from the op's definition.
        """
        name = name.removeprefix("torch.")
        values = self._operands(name, operands)
        results = self.build(name, values, self._result_types(name, values) if to is None else [to])
        return results[0] if len(results) == 1 else tuple(results)

    def build(
        self, name: str, operands: Sequence[ValueLike], result_types: Sequence[Attribute] = ()
    ) -> Sequence[SSAValue]:
        values = self._operands(name, operands)
        if name not in self._operators and (kind := self._context.get_optional_op(name)):
            op = kind.create(operands=values, result_types=result_types, location=self.location)
            return self.insert(op)
        return super().build(name, values, result_types)

    def _operands(self, name: str, operands: Sequence[ValueLike]) -> list[SSAValue]:
        self._require_name(name)
        schema = torch.find_schema(name)
        arguments = dict(enumerate(schema.arguments if schema else ()))
        return [
            self.value(x, _list_type(x, arguments.get(i)) if isinstance(x, list) else None)
            for i, x in enumerate(operands)
        ]

    def _require_name(self, name: str) -> None:
        if name in self._operators:
            return
        dialect = plugin_of(self._context).dialects.get(name.partition(".")[0])
        if complaint := misspelling(name, dialect):
            raise ValueError(complaint)

    def _result_types(self, name: str, values: Sequence[SSAValue]) -> list[Attribute]:
        schema, definition = torch.find_schema(name), find_definition(name, self._operators)
        given = tuple(value.type for value in values)
        if schema:
            declared = tuple(_declared_type(result) for result in schema.results)
            if complaint := mismatch(schema, given, declared, not schema.in_torch_mlir):
                raise ValueError(f"{name}: {complaint}; its schema is {schema}")
        elif definition:
            declared = (_ANY_TENSOR,)
        else:
            raise ValueError(f"{name} has no definition to infer its type from; give one with to=")
        if definition:
            local, assumptions = LocalFacts(), Assumptions(default_float_at(self.anchor))
            facts, used = tuple(map(local.fact, values)), (True,) * len(declared)
            try:
                results = infer(definition, facts, used, None, assumptions).results
            except Rejected as error:
                raise ValueError(f"{name}: {error}") from None
            if local.is_sound:
                declared = tuple(map(_inferred_type, results, declared))
        if any(isinstance(kind, types.NonValueTensorType) for kind in given):
            return list(map(_mutable, declared))
        return list(declared)

    def _touch(self, op: Operation) -> None:
        self._touched.append(op)
        super()._touch(op)

    def _checked(self, rewrite: Rewrite) -> Rewrite:
        title = f"the rewrite `{getattr(rewrite, '__name__', rewrite)}`"
        if code := getattr(rewrite, "__code__", None):
            title += f" ({code.co_filename}:{code.co_firstlineno})"

        @wraps(rewrite)
        def checked(op: Operation, rewriter: Rewriter) -> Sequence[ValueLike] | None:
            self._touched.clear()
            try:
                replacements = rewrite(op, rewriter)
            except (CompileError, InternalError, MemoryError):
                raise
            except Exception as error:
                where = Diagnostic(f"while {title} was on this op", op.location, severity="note")
                error.add_note(str(where))
                raise
            try:
                self._verify(op, replacements)
            except CompileError as error:
                raise InternalError(f"{title} made invalid IR:\n{error}") from error
            return replacements

        return checked

    def _verify(self, op: Operation, replacements: Sequence[ValueLike] | None) -> None:
        """An old value of the wrong type only declines the match, but a new one is a mistake."""
        for made in self._touched:
            try:
                if made.parent is not None:
                    verify_alone(made)
            except CompileError as error:
                # A diagnostic names the op that the user wrote, but here the new one is at fault.
                (found,) = error.diagnostics
                raise _blame(made, found.message.partition(": ")[2], *found.notes) from None
        listed = replacements if isinstance(replacements, Sequence) else ()
        for old, new in zip(op.results, listed, strict=False):
            if not isinstance(new, OpResult) or new.op is op:
                continue
            if new.op in self._touched and not can_cast(new.type, old.type):
                raise _blame(new.op, f"a {new.type} cannot replace a {old.type}")


def _blame(op: Operation, message: str, *notes: str | Diagnostic) -> CompileError:
    return CompileError(Diagnostic(f"{torch.op_name(op)}: {message}", op.location, notes))


def _list_type(elements: Sequence[Any], argument: Argument | None) -> Attribute:
    kinds = [x.type for x in elements if isinstance(x, SSAValue)]
    tensors = [type(kind)(None, None) for kind in kinds if isinstance(kind, types.TensorType)]
    if tensors:
        is_optional = "?[" in argument.type if argument else len(tensors) < len(elements)
        return types.ListType(types.OptionalType(tensors[0]) if is_optional else tensors[0])
    return types.ListType(SIMPLE_TYPES.get(argument.base, types.INT) if argument else types.INT)


def _declared_type(result: Argument) -> Attribute:
    kind = SIMPLE_TYPES.get(result.base, _ANY_TENSOR)
    return types.ListType(kind) if result.is_list else kind


def _inferred_type(fact: Fact, declared: Attribute) -> Attribute:
    if isinstance(fact, TensorFact):
        return type_of(fact)
    if declared not in (_ANY_TENSOR, types.NUMBER):
        return declared
    if isinstance(fact, float) or fact is RUN_TIME_FLOAT:
        return types.FLOAT
    if isinstance(fact, bool | Condition):
        return types.BOOL
    return types.INT if isinstance(fact, int | Expr) else declared


def _mutable(kind: Attribute) -> Attribute:
    if isinstance(kind, types.TensorType):
        return types.NonValueTensorType(kind.shape, kind.dtype)
    return kind
