"""Guards: the conditions under which PyTorch traced a program, as assertions in its graph.

A model that branches in Python on `x.shape[0] % 2` exports one branch, and a guard. Guards come as
Python expressions, which are read here and never run. One that cannot be read refuses the program.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Graph, Node
from torch.utils import _pytree as pytree
from torch.utils._sympy.printers import PythonPrinter

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.frontend.pytorch import graphs
from torchsmelt.frontend.pytorch.arithmetic import ELEMENTARY_FUNCTIONS
from torchsmelt.frontend.pytorch.graphs import aten, example
from torchsmelt.frontend.pytorch.values import bounds

_FUNCTIONS: dict[type[ast.AST] | str, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.Not: torch.sym_not,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    "abs": operator.abs,
    "round": round,
    "min": torch.sym_min,
    "max": torch.sym_max,
    "float": torch.sym_float,
    "torch.sym_float": torch.sym_float,
    "torch._sym_sqrt": ELEMENTARY_FUNCTIONS["sqrt"],
    "math.trunc": torch.sym_int,
    "math.floor": math.floor,
    "math.ceil": math.ceil,
    **{f"math.{name}": function for name, function in ELEMENTARY_FUNCTIONS.items()},
}
_LAYOUT = re.compile(r"\._base\b|\.stride\(\)|\.storage_offset\(\)|IsNonOverlappingAndDense")
_BEYOND_CONTIGUITY = re.compile(r"[%/&|^]|[<>]=? \d+$")
"""Whether a tensor is contiguous is decided by comparing strides with products of sizes."""


@contextmanager
def guarded(graph: Graph, exported: ExportedProgram, arguments: Sequence[Node]) -> Iterator[None]:
    """Assert the program's guards, and those that any tracing within this block adds."""
    yield
    first = next(node for node in graph.nodes if node.op != "placeholder")
    reader = _GuardReader(graph, _arguments_by_path(exported, arguments))
    for guard, is_the_models in _guards(exported, arguments).items():
        spelled = re.sub(r"L\['(\w+)'\]", r"\1", guard)
        message = f"the program was exported on the condition that {spelled}"
        # PyTorch asks whether each tensor is contiguous. Where that matters, strides.py sees to it.
        if _LAYOUT.search(guard) and not (is_the_models or _BEYOND_CONTIGUITY.search(guard)):
            continue
        with graph.inserting_before(first):
            try:
                holds = reader.read(ast.parse(guard, mode="eval").body)
            except (NotImplementedError, SyntaxError) as error:
                note = f"a compiled program cannot evaluate {error}"
                raise CompileError(Diagnostic(message, notes=[note])) from None
            graphs.call(graph, aten._assert_scalar.default, (holds, message), None)


def _guards(exported: ExportedProgram, arguments: Sequence[Node]) -> dict[str, bool]:
    """The text of each guard, and whether it is known that the model's own code asked for it."""
    guards = dict.fromkeys(exported._guards_code, False)
    places: dict[Any, Any] = {}
    shape_env = None
    for position, node in enumerate(arguments):
        value, path = example(node), f"L['flat_args'][{position}]"
        dims = enumerate(value.shape) if isinstance(value, torch.Tensor) else ()
        for place, size in ((path, value), *((f"{path}.size()[{d}]", size) for d, size in dims)):
            if isinstance(size, torch.SymInt):
                shape_env = size.node.shape_env
                offset, rest = size.node.expr.as_coeff_Add()
                scale, symbol = rest.as_coeff_Mul()
                is_bare = size.node.expr is symbol
                solved = place if is_bare else f"(({place} - {offset}) // {scale})"
                places.setdefault(symbol, solved)
        if isinstance(value, torch.SymInt):
            low, high = bounds(value.node.expr, exported.range_constraints)
            limits = {">=": low, "<=": high}.items()
            guards |= {f"{path} {sign} {n}": False for sign, n in limits if type(n) is int}
    if shape_env is None:
        return guards
    # A program that was loaded from an archive has no sources, and only the guards of later traces.
    places |= {symbol: sources[0].name for symbol, sources in shape_env.var_to_sources.items()}
    for guard in shape_env.guards:
        text = _GuardPrinter(places).doprint(guard.expr)
        is_the_models = _is_the_models(guard.sloc.framework_loc)
        # After the export only PyTorch runs, which asks whether a size is 1 to choose strides.
        if is_the_models or text in guards or not text.endswith(" != 1"):
            guards[text] = guards.get(text, False) or is_the_models
    return guards


class _GuardPrinter(PythonPrinter):
    """Prints each symbol as the place among the arguments that it comes from."""

    def __init__(self, places: dict[Any, str]) -> None:
        super().__init__()
        self._places = places

    def _print_Symbol(self, symbol: Any) -> str:
        return self._places.get(symbol, str(symbol))


def _is_the_models(frame: Any) -> bool:
    """Whether a guard was made in the model's code, which strict export runs in `evaluate_expr`."""
    file = Path(getattr(frame, "filename", torch.__file__))
    is_outside = not file.is_relative_to(Path(torch.__file__).parent)
    return is_outside or getattr(frame, "name", None) == "evaluate_expr"


def _arguments_by_path(
    exported: ExportedProgram, arguments: Sequence[Node]
) -> dict[str, Node | None]:
    """Each argument by the keys that lead to it, joined by `_`. A path that two share has None."""
    paths: list[tuple[str, Node]] = [(f"flat_args_{n}", node) for n, node in enumerate(arguments)]
    signature = exported.module_call_graph[0].signature
    if exported.example_inputs and signature and signature.forward_arg_names:
        positional, keywords = exported.example_inputs
        named = dict(zip(signature.forward_arg_names, positional, strict=False)) | keywords
        leaves, _ = pytree.tree_flatten_with_path(named)
        for (keys, _), node in zip(leaves, arguments, strict=False):
            path = ast.parse(f"L{pytree.keystr(keys)}", mode="eval").body
            paths.append(("_".join(_keys(path)), node))
    else:
        paths += [(str(node.target), node) for node in arguments]
    found: dict[str, Node | None] = {}
    for name, node in paths:
        found[name] = node if found.get(name, node) is node else None
    return found


def _keys(expression: ast.expr) -> list[str]:
    """`L['z'][0].a` as z, 0 and a."""
    match expression:
        case ast.Subscript(container, ast.Constant(key)) | ast.Attribute(container, key):
            return [*_keys(container), str(key)]
        case ast.Name("L"):
            return []
    return [ast.unparse(expression)]


class _GuardReader:
    """Adds the nodes that compute a guard. Their examples tell only their types."""

    def __init__(self, graph: Graph, arguments: dict[str, Node | None]) -> None:
        self._graph, self._arguments = graph, arguments

    def read(self, expression: ast.expr) -> Any:
        match expression:
            case ast.Constant(value):
                return value
            case ast.Attribute(ast.Name("math"), "inf" | "nan" as name):
                return float(name)
            case ast.UnaryOp(op, operand):
                return self._apply(type(op), operand)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self._apply(type(op), left, right)
            case ast.BoolOp(op, operands):
                return self._apply(type(op), *operands)
            case ast.Call(ast.Name("min" | "max" as name), operands):
                return self._apply(name, *operands)
            case ast.Call(function, [operand]):
                return self._apply(ast.unparse(function), operand)
            case ast.IfExp(condition, if_true, if_false):
                choices = [self.read(if_true), self.read(if_false)]
                if float in map(_type_of, choices):
                    choices = [self._call(torch.sym_float, choice) for choice in choices]
                return self._call(torch.sym_ite, self.read(condition), *choices)
            case ast.Subscript(ast.Call(ast.Attribute(tensor, "size")), ast.Constant(dim)):
                return graphs.call(self._graph, aten.sym_size.int, (self.read(tensor), dim), 1)
        return self._argument(expression)

    def _argument(self, expression: ast.expr) -> Node:
        if node := self._arguments.get("_".join(_keys(expression))):
            return node
        raise NotImplementedError(ast.unparse(expression))

    def _apply(self, key: type[ast.AST] | str, *operands: ast.expr) -> Any:
        if key not in _FUNCTIONS:
            raise NotImplementedError(getattr(key, "__name__", key))
        values = [self.read(operand) for operand in operands]
        if len(values) == 1:
            return self._call(_FUNCTIONS[key], *values)
        return reduce(lambda left, right: self._call(_FUNCTIONS[key], left, right), values)

    def _call(self, function: Callable[..., Any], *operands: Any) -> Any:
        if not any(isinstance(operand, Node) for operand in operands):
            return function(*operands)
        ones = [_type_of(operand)(1) for operand in operands]
        return graphs.call(self._graph, function, operands, function(*ones))


def _type_of(number: Any) -> type:
    value = example(number)
    return int if isinstance(value, torch.SymInt) else type(value)
