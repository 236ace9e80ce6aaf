"""The `com.microsoft` ops, which ONNX Runtime's optimisers and quantisers leave in a file."""

from functools import partial

from torchsmelt.dialects.onnx.registry import onnx_op

microsoft_op = partial(onnx_op, domain="com.microsoft")
