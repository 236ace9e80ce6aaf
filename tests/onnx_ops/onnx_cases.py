"""One ONNX node with its inputs, to be run by us and by an oracle."""

from functools import partial

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import torchsmelt
from torchsmelt.dialects.onnx.registry import find_onnx_definition
from torchsmelt.dialects.semantics import DType, Tensor, literal
from torchsmelt.dialects.semantics.definitions import WithAttributes
from torchsmelt.dialects.semantics.evaluation import evaluate

RANDOM = np.random.default_rng(0)


def floats(*shape, low=-2, high=2, dtype=np.float32):
    return np.asarray(RANDOM.uniform(low, high, shape), dtype)


def integers(*shape, low=-9, high=9, dtype=np.int64):
    return np.asarray(RANDOM.integers(low, high, shape), dtype)


def bools(*shape):
    return integers(*shape, low=0, high=2, dtype=bool)


positive = partial(floats, low=0.2)


def by_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def by_reference(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)


def assert_same(results, expected):
    results = results if isinstance(results, tuple | list) else [results]
    for result, wanted in zip(map(np.asarray, results), map(np.asarray, expected), strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        tolerance = 0 if wanted.dtype.kind != "f" else 2e-3 if wanted.itemsize == 2 else 2e-5
        np.testing.assert_allclose(result, wanted, rtol=tolerance, atol=tolerance)


def compiled(model, folder):
    onnx.save(model, folder / "model.onnx")
    return torchsmelt.compile(folder / "model.onnx", cache_dir=False)


def _as_array(value):
    array = np.asarray(value)
    is_python = not isinstance(value, np.ndarray | np.generic)
    return array.astype(np.float32) if is_python and array.dtype.kind == "f" else array


class Node:
    """An array is an argument, and a list or a number is a constant.

    The oracle is ONNX's reference, or ONNX Runtime where that lacks a part of the specification.
    """

    def __init__(self, op, *inputs, results=1, opset=None, oracle=by_reference, **attributes):
        self.op, self.inputs, self.results, self.attributes = op, inputs, results, attributes
        self.opset = opset or (23 if oracle is by_onnxruntime else onnx.defs.onnx_opset_version())
        self.oracle = oracle
        self.feeds = {f"x{i}": x for i, x in enumerate(inputs) if isinstance(x, np.ndarray)}

    def __repr__(self):
        return f"{self.op}-{self.opset}"

    def model(self, open_dims=0):
        """The first `open_dims` dims of the first argument are dynamic."""
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.inputs)]
        results = [f"y{i}" for i in range(self.results)]
        arguments = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(x.dtype),
                [None if name == "x0" and d < open_dims else n for d, n in enumerate(x.shape)],
            )
            for name, x in self.feeds.items()
        ]
        constants = [
            numpy_helper.from_array(_as_array(x), name)
            for name, x in zip(names, self.inputs, strict=True)
            if name and name not in self.feeds
        ]
        attributes = {
            key: numpy_helper.from_array(x) if isinstance(x, np.ndarray) else x
            for key, x in self.attributes.items()
        }
        node = helper.make_node(self.op, names, results, **attributes)
        outputs = map(helper.make_empty_tensor_value_info, results)
        graph = helper.make_graph([node], "main", arguments, outputs, constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def expected(self):
        return self.oracle(self.model(), self.feeds)

    def traced(self):
        """The results of replaying the op's trace in numpy."""
        definition = find_onnx_definition(self.op, {"": self.opset}, self.results)

        def with_constants(*arguments: Tensor, **attributes):
            given = iter(arguments)

            def operand(x):
                if isinstance(x, np.ndarray):
                    return next(given)
                return None if x is None else literal(_as_array(x), DType[_as_array(x).dtype.name])

            return definition(*map(operand, self.inputs), **attributes)

        whole = WithAttributes(with_constants, self.attributes)
        return evaluate(whole, list(self.feeds.values()), self.results, RANDOM)
