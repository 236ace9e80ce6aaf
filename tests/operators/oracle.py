"""Holding one op at a time against eager PyTorch.

    test_gather = against_eager(
        Case("gather", floats(3, 4), 1, ints(3, 2, high=4), dtypes=ALL),
        Case("gather", floats(3, 4), 2, ints(3, 2, high=4), error="dim 2 is out of range"),
    )

Every case is evaluated from the op's definition, in each of its dtypes. The cases of a group are
also compiled as one program, in their first dtype: with constant sizes or with unknown ones, and
under `--whole` with both.
"""

from operator import getitem

import numpy as np
import pytest
import torch
from torch.fx import Graph
from torch.utils import _pytree as pytree
from xdsl.rewriter import Rewriter

import torchsmelt
from torchsmelt.dialects.semantics.definitions import find_definition
from torchsmelt.dialects.semantics.evaluation import evaluate
from torchsmelt.dialects.semantics.tracing import Rejected
from torchsmelt.dialects.torch import op_name, types
from torchsmelt.frontend.pytorch import graphs
from torchsmelt.frontend.pytorch.block_writer import plain
from torchsmelt.frontend.pytorch.translation import translate
from torchsmelt.frontend.pytorch.values import array_of
from torchsmelt.runtime.tensors import as_tensor

FLOATS = (torch.float32, torch.float64, torch.bfloat16, torch.float16)
NUMBERS = (*FLOATS, torch.int64, torch.int32, torch.uint8)
ALL = (*NUMBERS, torch.bool)

TOLERANCES = {torch.float64: 1e-9, torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}
TOLERANCES |= {dtype.to_complex(): TOLERANCES[dtype] for dtype in FLOATS[:2]}


def _generator(*key):
    return torch.Generator().manual_seed(hash(key) % 2**32)


def floats(*shape, low=-3.0, high=3.0, seed=0):
    return torch.rand(shape, generator=_generator(*shape, low, seed)) * (high - low) + low


def complexes(*shape, seed=0):
    return torch.complex(floats(*shape, seed=seed), floats(*shape, seed=seed + 100))


def ints(*shape, low=0, high=10, seed=0):
    return torch.randint(low, high, shape, generator=_generator(*shape, low, seed))


def bools(*shape, seed=0):
    return ints(*shape, high=2, seed=seed).bool()


def extremes():
    return torch.tensor([0.0, -0.0, 1, -1, 1e-30, 90, -90, 1e30, torch.inf, -torch.inf, torch.nan])


def assert_matches(results, expected):
    results, expected = pytree.tree_leaves(results), pytree.tree_leaves(expected)
    for result, wanted in zip(results, expected, strict=True):
        if not isinstance(wanted, torch.Tensor):
            assert result == pytest.approx(wanted, nan_ok=True)
            continue
        result = result if isinstance(result, torch.Tensor) else as_tensor(np.array(result))
        tolerance = TOLERANCES.get(wanted.dtype, 0)
        torch.testing.assert_close(result, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)


class Case:
    """A call of an aten op, whose f32 arguments are converted to each of `dtypes`.

    `error` is part of the message for a call that eager rejects too. `results` are the positions of
    those to compare. With `static`, the op needs constant sizes. Other keywords go to the op.
    """

    def __init__(
        self, name, *args, dtypes=FLOATS[:1], error=None, results=None, static=False, **kwargs
    ):
        namespace, _, name = name.rpartition("::")
        packet, _, overload = name.partition(".")
        namespace = getattr(torch.ops, namespace or "aten")
        self.op = getattr(getattr(namespace, packet), overload or "default")
        self.name = str(self.op).removesuffix(".default")
        self.arguments, self.dtypes = (args, kwargs), dtypes
        self.error, self.results, self.static = error, results, static

    def arguments_in(self, dtype):
        def convert(tensor):
            if tensor.dtype is torch.complex64 and dtype is torch.float64:
                return tensor.to(torch.complex128)
            if tensor.dtype is not torch.float32:
                return tensor.clone()
            return (tensor.abs() if dtype is torch.uint8 else tensor).to(dtype, copy=True)

        return pytree.tree_map_only(torch.Tensor, convert, self.arguments)

    def compared(self, results):
        return results if self.results is None else [results[n] for n in self.results]

    def operands(self, args, kwargs):
        def convert(value):
            return array_of(value) if isinstance(value, torch.Tensor) else plain(value)

        for position, parameter in enumerate(self.op._schema.arguments):
            default = kwargs.get(parameter.name, parameter.default_value)
            yield pytree.tree_map(convert, args[position] if position < len(args) else default)

    def evaluate(self, args, kwargs):
        operands, count = list(self.operands(args, kwargs)), len(self.op._schema.returns)
        return evaluate(find_definition(self.name), operands, count, np.random.default_rng(0))

    def check(self):
        for dtype in self.dtypes:
            args, kwargs = self.arguments_in(dtype)
            if self.error:
                with pytest.raises((RuntimeError, IndexError, ValueError)):
                    self.op(*args, **kwargs)
                with pytest.raises(Rejected, match=self.error):
                    self.evaluate(args, kwargs)
            else:
                results = self.compared(self.evaluate(args, kwargs))
                assert_matches(results, self.compared(self.op(*args, **kwargs)))


def program_of(cases, dynamic):
    """One module that makes every call, with its arguments and eager's results."""
    graph, inputs, outputs, expected = Graph(), [], [], []

    def argument(tensor):
        inputs.append(tensor)
        node = graph.placeholder(f"x{len(inputs)}")
        node.meta["val"] = tensor
        return node

    def items(node):
        value = node.meta["val"]
        if not isinstance(value, tuple | list):
            return node
        return [items(graphs.call(graph, getitem, (node, n), v)) for n, v in enumerate(value)]

    for case in cases:
        args, kwargs = case.arguments_in(case.dtypes[0])
        call = graph.call_function(
            case.op, *pytree.tree_map_only(torch.Tensor, argument, (args, kwargs))
        )
        call.meta["val"] = case.op(*args, **kwargs)
        outputs += pytree.tree_leaves(case.compared(items(call)))
        expected += pytree.tree_leaves(case.compared(call.meta["val"]))
    graph.output(outputs)
    module = translate(graph)
    if dynamic:
        _forget_sizes(module.body.block.first_op)
    return module, inputs, expected


def _forget_sizes(function):
    block = function.body.block
    computed = [value for op in block.ops if "literal" not in op_name(op) for value in op.results]
    for value in (*block.args, *computed):
        if isinstance(value.type, types.TensorType) and value.type.shape:
            shape = tuple(size if size == 1 else None for size in value.type.shape)
            Rewriter.replace_value_with_new_type(
                value, types.ValueTensorType(shape, value.type.dtype)
            )
    function.update_function_type()


def against_eager(*cases):
    """A test function for a group of cases."""
    valid = [case for case in cases if not case.error]
    programs = {"static": valid, "dynamic": [case for case in valid if not case.static]}
    usual = "dynamic" if programs["dynamic"] and len(cases) % 2 else "static"
    compiled = [
        pytest.param(sizes, id=f"compiled-{sizes}", marks=[pytest.mark.whole] * (sizes != usual))
        for sizes in programs
        if programs[sizes]
    ]

    @pytest.mark.parametrize("case", [*(pytest.param(c, id=c.name) for c in cases), *compiled])
    def test(case):
        if isinstance(case, Case):
            return case.check()
        module, inputs, expected = program_of(programs[case], dynamic=case == "dynamic")
        assert_matches(torchsmelt.compile(module, cache_dir=False)(*inputs), expected)

    return test


def without_compiling(*cases):
    """A test function for cases whose primitives others compile. Each runs in f32 and in f64."""

    @pytest.mark.parametrize("case", cases, ids=lambda case: case.name)
    def test(case):
        case.dtypes = case.dtypes if case.error else FLOATS[:2]
        case.check()

    return test
