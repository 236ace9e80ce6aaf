"""The conditions on sizes under which PyTorch traced a program, as assertions in its graph.

A model that branches in Python on `x.shape[0] % 2` exports one branch, and a guard. Guards come as
Python expressions, which are read here and never run.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from itertools import chain
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Graph, Node
from torch.utils._sympy.printers import PythonPrinter

from torchsmelt.frontend.pytorch import graphs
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
    "min": torch.sym_min,
    "max": torch.sym_max,
    "float": torch.sym_float,
    "torch.sym_float": torch.sym_float,
    "math.trunc": torch.sym_int,
    "math.floor": math.floor,
    "math.ceil": math.ceil,
}


@contextmanager
def guarded(graph: Graph, exported: ExportedProgram, arguments: Sequence[Node]) -> Iterator[None]:
    """Assert the program's guards, and those that any tracing within this block adds."""
    places: dict[Any, str] = {}
    conditions, shape_env = list(exported._guards_code), None
    for node in arguments:
        value = example(node)
        dims = enumerate(value.shape) if isinstance(value, torch.Tensor) else ()
        for place, size in (("", value), *((f".size()[{dim}]", size) for dim, size in dims)):
            if isinstance(size, torch.SymInt):
                places.setdefault(size.node.expr, f"{node.target}{place}")
                shape_env = size.node.shape_env
        if isinstance(value, torch.SymInt):
            limits = zip(
                (">=", "<="), bounds(value.node.expr, exported.range_constraints), strict=True
            )
            conditions += [f"{node.target} {sign} {n}" for sign, n in limits if type(n) is int]
    known = len(shape_env.guards) if shape_env else 0
    yield
    renamed = {size: type(size)(place) for size, place in places.items() if size.is_Symbol}
    for guard in shape_env.guards[known:] if shape_env else ():
        conditions.append(PythonPrinter().doprint(guard.expr.xreplace(renamed)))
    if not conditions:
        return
    inputs = {f"flat_args_{position}": node for position, node in enumerate(arguments)}
    _assert_all(graph, conditions, inputs | {_path_name(str(n.target)): n for n in arguments})


def _assert_all(graph: Graph, guards: Iterable[str], inputs: Mapping[str, Node]) -> None:
    first = next(node for node in graph.nodes if node.op != "placeholder")

    def apply(function: Any, *operands: Any) -> Any:
        if not any(isinstance(operand, Node) for operand in operands):
            return function(*operands)
        return graphs.call(graph, function, operands, function(*example(operands)))

    def emit(expression: ast.expr) -> Any:
        match expression:
            case ast.Constant(value):
                return value
            case ast.UnaryOp(op, operand):
                return apply(_FUNCTIONS[type(op)], emit(operand))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return apply(_FUNCTIONS[type(op)], emit(left), emit(right))
            case ast.BoolOp(op, operands):
                return reduce(lambda a, b: apply(_FUNCTIONS[type(op)], a, b), map(emit, operands))
            case ast.Call(function, [operand]):
                return apply(_FUNCTIONS[ast.unparse(function)], emit(operand))
            case ast.Call(function, operands):
                combine = _FUNCTIONS[ast.unparse(function)]
                return reduce(lambda a, b: apply(combine, a, b), map(emit, operands))
            case ast.Subscript(ast.Call(ast.Attribute(tensor, "size")), ast.Constant(dim)):
                return apply(aten.sym_size.int, emit(tensor), dim)
        return inputs[_path_name(ast.unparse(expression))]

    def is_about_strides(guard: str) -> bool:
        """PyTorch asks whether a tensor's size is 1 to choose strides, which we do not have."""
        if not guard.endswith("!= 1"):
            return False
        value = example(emit(ast.parse(guard.removesuffix("!= 1"), mode="eval").body))
        factors = value.node.expr.as_powers_dict() if isinstance(value, torch.SymInt) else [value]
        return all(factor in tensor_sizes for factor in factors)

    shapes = (tensor.shape for node in graph.nodes for tensor in graphs.example_tensors(node))
    dims: Iterable[object] = chain.from_iterable(shapes)
    tensor_sizes = {size.node.expr for size in dims if isinstance(size, torch.SymInt)}
    for guard in guards:
        # A guard about anything but sizes is no concern of ours.
        with graph.inserting_before(first), suppress(KeyError):
            if not is_about_strides(guard):
                holds = emit(ast.parse(guard, mode="eval").body)
                spelled = re.sub(r"L\['(\w+)'\]", r"\1", guard)
                message = f"the program was exported on the condition that {spelled}"
                graphs.call(graph, aten._assert_scalar.default, (holds, message), None)
    graphs.drop_unused(graph)


def _path_name(path: str) -> str:
    """`L['z']['k'][0]` as export names its placeholder: `z_k_0`."""
    return "_".join(re.findall(r"[a-z0-9]+", path.removeprefix("L[").lower()))
