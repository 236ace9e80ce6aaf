"""Shape, dtype and constant inference for one op, without analysing its whole function."""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import OpResult, SSAValue

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Expr, Undecided, symbol
from torchsmelt.dialects.semantics.definitions import Definition, DefinitionError, find_definition
from torchsmelt.dialects.semantics.evaluation import evaluate
from torchsmelt.dialects.semantics.facts import RUN_TIME_FLOAT, UNKNOWN, Fact, TensorFact
from torchsmelt.dialects.semantics.inference import Inference, infer
from torchsmelt.dialects.semantics.tracing import Assumptions, Rejected
from torchsmelt.dialects.torch import NOT_CONSTANT, constant_value, literal_of, op_name
from torchsmelt.dialects.torch.types import BOOL, FLOAT, INT, ListType, TensorType
from torchsmelt.passes.general.builder import producer
from torchsmelt.passes.general.effects import is_frozen
from torchsmelt.passes.torch.mutation.aliasing import known_type
from torchsmelt.passes.torch.refinement.attributes import default_float_at
from torchsmelt.passes.torch.refinement.type_facts import fact_of_literal

_SIZE_QUERIES = ("aten.size.int", "aten.sym_size.int", "aten.numel", "aten.dim", "aten.len.t")
_INTEGER_ARITHMETIC = ("aten.add.int", "aten.sub.int", "aten.mul.int", "aten.neg.int")


class LocalFacts:
    """The facts about one op's operands. Unknown integers get symbols, numbered from zero.

    Lists are taken at face value, so `is_sound` must be asked before acting on what they imply.
    """

    def __init__(self) -> None:
        self._facts: dict[SSAValue, Fact] = {}
        self._lists: list[SSAValue] = []
        self._symbol_count = 0

    @property
    def is_sound(self) -> bool:
        return all(map(is_frozen, self._lists))

    def infer(
        self,
        definition: Definition | None,
        operands: Sequence[SSAValue],
        used: tuple[bool, ...] = (True,),
    ) -> Inference | None:
        """None if the op has no definition, or eager would raise."""
        facts = tuple(map(self.fact, operands))
        assumptions = Assumptions(default_float_at(operands[0].owner if operands else None))
        try:
            return definition and infer(definition, facts, used, None, assumptions)
        except (Rejected, DefinitionError):  # The analysis reports these, with their place.
            return None

    def value_with(self, fact: Fact) -> SSAValue | None:
        """The integer or boolean that a symbolic fact stands for, if one has been seen."""
        alike = (value for value, seen in self._facts.items() if type(seen) is type(fact))
        return next((value for value in alike if self._facts[value] == fact), None)

    def fact(self, value: SSAValue, looks_back: bool = True) -> Fact:
        if value not in self._facts:
            self._facts[value] = self._derive(value, looks_back)
        return self._facts[value]

    def _derive(self, value: SSAValue, looks_back: bool) -> Fact:
        if isinstance(value.type, TensorType):
            return self._tensor(value)
        if (known := constant_value(value)) is not NOT_CONSTANT:
            return known
        if isinstance(value.type, ListType):
            if made := producer(value, "prim.ListConstruct"):
                self._lists.append(value)
                return tuple([self.fact(element, False) for element in made.operands])
        elif value.type == INT:
            return self._integer(value, looks_back)
        elif value.type == BOOL:
            return self._symbol(0, 1) >= 1
        return RUN_TIME_FLOAT if value.type == FLOAT else UNKNOWN

    def _tensor(self, value: SSAValue) -> TensorFact:
        held = literal_of(value)
        if held and held.array is not None and held.dtype.is_compilable:
            return fact_of_literal(held)
        kind = known_type(value)
        if kind.shape is None or None not in kind.shape:
            return TensorFact(kind.shape, kind.dtype)  # type: ignore[arg-type]
        shape = tuple(self._symbol(0) if size is None else size for size in kind.shape)
        return TensorFact(shape, kind.dtype)

    def _integer(self, value: SSAValue, looks_back: bool) -> Fact:
        name = op_name(value.op) if isinstance(value, OpResult) else ""
        if looks_back and name in _INTEGER_ARITHMETIC and isinstance(value, OpResult):
            for operand in value.op.operands:
                self.fact(operand, False)
            if inference := self.infer(find_definition(name), value.op.operands):
                return inference.results[0]
        return self._symbol(0 if name in _SIZE_QUERIES else float("-inf"))

    def _symbol(self, low: float, high: float = float("inf")) -> Expr:
        self._symbol_count += 1
        return symbol(f"local{self._symbol_count}", low, high)


def result_dtypes(name: str, operands: Sequence[SSAValue], count: int) -> list[DType | None]:
    """The dtypes of an op's results, as far as the types of its operands tell."""
    facts = LocalFacts()
    tensors = [fact for fact in map(facts.fact, operands) if isinstance(fact, TensorFact)]
    is_typed = all(fact.dtype and fact.shape is not None for fact in tensors)
    inference = facts.infer(find_definition(name), operands, (True,) * count) if is_typed else None
    results = inference.results if inference and facts.is_sound else (UNKNOWN,) * count
    return [fact.dtype if isinstance(fact, TensorFact) else None for fact in results]


def try_evaluate(name: str, operands: Sequence[Any], count: int = 1) -> tuple[Any, ...] | None:
    """An op's results on arrays and constants, or None if it has none that we can compute."""
    definition = find_definition(name)
    try:
        return definition and evaluate(definition, operands, count)
    except (Rejected, Undecided, DefinitionError):
        return None
