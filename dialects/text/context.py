"""The dialects that a text may use, each imported when its first op or type appears."""

from collections.abc import Container, Sequence
from dataclasses import fields
from functools import partial
from importlib import import_module
from typing import Self

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin
from xdsl.dialects.func import Func
from xdsl.ir import Attribute, Dialect, Operation, TypeAttribute

from torchsmelt.dialects.text.extensions import installed_dialects, plugin_dialects
from torchsmelt.dialects.text.functions import CallIndirectOp, FunctionConstantOp
from torchsmelt.dialects.torch.ops import op_class
from torchsmelt.dialects.torch.types import TYPES, SparseEncoding

_LAZY_DIALECTS = {
    "cf": ("xdsl.dialects.cf", "Cf"),
    "memref": ("xdsl.dialects.memref", "MemRef"),
    "scf": ("xdsl.dialects.scf", "Scf"),
    "complex": ("xdsl.dialects.complex", "Complex"),
    "affine": ("torchsmelt.dialects.upstream.companions", "AFFINE"),
    "arith": ("torchsmelt.dialects.upstream.arithmetic", "ARITH"),
    "linalg": ("torchsmelt.dialects.upstream.linalg", "LINALG"),
    "math": ("torchsmelt.dialects.upstream.arithmetic", "MATH"),
    "ml_program": ("torchsmelt.dialects.upstream.companions", "ML_PROGRAM"),
    "tensor": ("torchsmelt.dialects.upstream.tensor", "TENSOR"),
    "tm_tensor": ("torchsmelt.dialects.upstream.companions", "TM_TENSOR"),
    "torch_c": ("torchsmelt.dialects.upstream.torch_conversion", "TORCH_C"),
    "kernel": ("torchsmelt.dialects.kernel.ops", "Kernel"),
    "loop": ("torchsmelt.dialects.loop", "Loop"),
    "memory": ("torchsmelt.dialects.memory", "Memory"),
}


class TorchContext(Context):
    """A context that makes a torch op's class, or finds an installed dialect, when it is asked."""

    def get_optional_op(
        self, name: str, *, dialect_stack: Sequence[str] = ()
    ) -> type[Operation] | None:
        if name.startswith("torch.") and name not in self._loaded_ops:
            return op_class(name.removeprefix("torch."))
        self._find_dialect(name, self._loaded_ops)
        return super().get_optional_op(name, dialect_stack=dialect_stack)

    def get_optional_type(self, name: str) -> type[TypeAttribute] | None:
        self._find_dialect(name, self._loaded_types)
        return super().get_optional_type(name)

    def get_optional_attr(self, name: str) -> type[Attribute] | None:
        self._find_dialect(name, self._loaded_attrs)
        return super().get_optional_attr(name)

    def _find_dialect(self, name: str, loaded: Container[str]) -> None:
        dialect, dot, _ = name.partition(".")
        is_unknown = dot and name not in loaded and dialect not in self._registered_dialects
        if is_unknown and (load := installed_dialects().get(dialect)):
            self.register_dialect(dialect, load)

    def clone(self) -> Self:
        copy = super().clone()
        return type(self)(*(getattr(copy, field.name) for field in fields(Context)))


def new_context(allow_unregistered: bool = False) -> Context:
    context = TorchContext(allow_unregistered)
    context.load_dialect(Builtin)
    context.load_dialect(Dialect("func", [*Func.operations, FunctionConstantOp, CallIndirectOp]))
    context.load_dialect(Dialect("torch", [], [*TYPES.values(), SparseEncoding]))
    for name, (module, attribute) in _LAZY_DIALECTS.items():
        context.register_dialect(name, partial(_load, module, attribute))
    for dialect in plugin_dialects().values():
        context.load_dialect(dialect)
    return context


def dialect_names() -> list[str]:
    """Those that are built in, installed, or brought by the plug-ins in use."""
    return sorted({*new_context().registered_dialect_names, *installed_dialects()})


def is_built_in(dialect_name: str) -> bool:
    return dialect_name in ("builtin", "func", "torch", *_LAZY_DIALECTS)


def _load(module: str, attribute: str) -> Dialect:
    dialect: Dialect = getattr(import_module(module), attribute)
    return dialect
