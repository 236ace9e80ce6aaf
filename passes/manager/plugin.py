"""A user's dialects, passes, rewrites and ops, and the context that carries them to each pass."""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.ir import Dialect
from xdsl.passes import ModulePass

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.text.context import TorchContext, is_built_in, new_context
from torchsmelt.dialects.text.extensions import reading_dialects
from torchsmelt.dialects.torch.names import misspelling
from torchsmelt.passes.manager.loading import objects_in

POINTS = ("input", "torch", "kernel", "loop")
"""Where `compile` can run a plug-in's passes, in the order that it gets there."""

_Decorated = TypeVar("_Decorated", bound=Callable[..., Any])
PassClass = TypeVar("PassClass", bound=type[ModulePass])


@dataclass(eq=False)
class Plugin:
    """Extensions that take effect only in the pass managers that are given this object."""

    passes: dict[str, type[ModulePass]] = field(default_factory=dict)
    """Passes by the name that a pipeline calls them."""

    rewrites: dict[str, list[Callable[..., Any]]] = field(default_factory=dict)
    """Rewrites by op name, such as "aten.relu". `canonicalize` tries them before its own."""

    operators: dict[str, Callable[..., Any]] = field(default_factory=dict)
    """Definitions over traced tensors by op name, such as "mylib.foo"."""

    kernels: dict[str, Callable[..., Any]] = field(default_factory=dict)
    """The `@njit` bodies of those operators that have one."""

    dialects: dict[str, Dialect] = field(default_factory=dict)

    placed: dict[str, list[str | ModulePass]] = field(default_factory=dict)
    """The passes that `compile` runs at each of `POINTS`."""

    @staticmethod
    def load(name: str | os.PathLike[str]) -> Plugin:
        """Join the plug-ins of a Python file, a package's folder, an entry point or a module."""
        found = dict.fromkeys(x for x in objects_in(os.fspath(name)) if isinstance(x, Plugin))
        if not found:
            advice = "make one with `plugin = torchsmelt.Plugin()`, and add to it"
            raise CompileError(Diagnostic(f"{name} defines no plug-in", notes=[advice]))
        return Plugin.merged(*found)

    def add_dialect(self, dialect: Dialect) -> Dialect:
        """Let programs use the ops, types and attributes of an xDSL dialect."""
        if not isinstance(dialect, Dialect):
            raise TypeError(f"expected an xDSL Dialect, got {dialect!r}")
        for name in [op.name for op in dialect.operations] + [a.name for a in dialect.attributes]:
            if not name.startswith(f"{dialect.name}."):
                raise ValueError(f'the name "{name}" must start with "{dialect.name}."')
        if is_built_in(dialect.name):
            raise ValueError(f"torchsmelt has a dialect named {dialect.name} already")
        self.dialects[dialect.name] = dialect
        return dialect

    def place(self, point: str, *passes: str | ModulePass) -> None:
        """Have `compile` run these pipeline texts or pass objects at one of `POINTS`."""
        if point not in POINTS:
            raise ValueError(f"the point must be one of {', '.join(POINTS)}, got {point!r}")
        for each in passes:
            if not isinstance(each, str | ModulePass):
                raise TypeError(f"expected pipeline text or an instance of a pass, got {each!r}")
            if not each:
                raise ValueError(f"expected passes to run at the point {point}, got no text")
            self.placed.setdefault(point, []).append(each)

    def add_pass(self, pass_class: PassClass) -> PassClass:
        """Decorate a pass class to let pipelines name it."""
        if not (isinstance(pass_class, type) and issubclass(pass_class, ModulePass)):
            raise TypeError(f"expected a subclass of xDSL's ModulePass, got {pass_class!r}")
        if not isinstance(getattr(pass_class, "name", None), str):
            raise TypeError(f'{pass_class.__name__} needs a name, as in `name = "my-pass"`')
        self.passes[pass_class.name] = pass_class
        return pass_class

    def rewrite(self, op_name: str) -> Callable[[_Decorated], _Decorated]:
        """Decorate a function that gives the values to replace such an op with, or None."""
        name = _short(op_name)
        dialect = self.dialects.get(name.partition(".")[0])
        if name not in self.operators and (complaint := misspelling(name, dialect)):
            raise ValueError(complaint)

        def add(function: _Decorated) -> _Decorated:
            self.rewrites.setdefault(name, []).append(function)
            return function

        return add

    def operator(self, op_name: str) -> Callable[[_Decorated], _Decorated]:
        """Decorate the function that defines `torch.operator "<op_name>"`."""
        name = _defined_name(op_name)

        def add(function: _Decorated) -> _Decorated:
            self.operators[name] = function
            return function

        return add

    def kernel(self, op_name: str, like: Callable[..., Any]) -> Callable[[_Decorated], _Decorated]:
        """Decorate the `@njit` function that computes `torch.operator "<op_name>"`.

        `like` is the op's type rule: a function over traced tensors, whose results have the
        shapes and dtypes of the op's. The body takes the same operands, with arrays for tensors.
        It returns the results, or takes an array to fill for each as its last parameters.
        """
        from torchsmelt.dialects.semantics.kernels import kernel_definition

        name = _defined_name(op_name)
        if not callable(like):
            raise TypeError(f"like must be a function over traced tensors, got {like!r}")

        def add(body: _Decorated) -> _Decorated:
            if not inspect.isfunction(getattr(body, "py_func", body)):
                raise TypeError(f"a kernel's body must be a plain or @njit function, got {body!r}")
            self.operators[name], self.kernels[name] = kernel_definition(name, like, body), body
            return body

        return add

    @staticmethod
    def merged(*plugins: Plugin) -> Plugin:
        """Join plug-ins. Where two define one pass or op, the later wins."""
        joined = Plugin()
        for plugin in plugins:
            if not isinstance(plugin, Plugin):
                raise TypeError(f"expected a Plugin, got {plugin!r}; Plugin.load takes a name")
            joined.dialects |= plugin.dialects
            joined.passes |= plugin.passes
            joined.operators |= plugin.operators
            joined.kernels |= plugin.kernels
            for op_name, rewrites in plugin.rewrites.items():
                joined.rewrites.setdefault(op_name, []).extend(rewrites)
            for point, passes in plugin.placed.items():
                joined.place(point, *passes)
        return joined


def _short(op_name: str) -> str:
    if not isinstance(op_name, str):
        raise TypeError(f'expected the name of an op, such as "aten.relu", got {op_name!r}')
    if "::" in op_name:
        raise ValueError(f"{op_name} is written {op_name.replace('::', '.')} here")
    return op_name.removeprefix("torch.")


def _defined_name(op_name: str) -> str:
    """A plug-in may define an op of a later PyTorch than ours, so this only warns."""
    name = _short(op_name)
    if "." in name and (complaint := misspelling(name)):
        warnings.warn(complaint, stacklevel=3)
    return name


@dataclass
class PluginContext(TorchContext):
    """The context that a pass manager hands to its passes."""

    plugin: Plugin = field(default_factory=Plugin)

    @classmethod
    def of(cls, plugin: Plugin) -> Self:
        with reading_dialects([plugin]):
            context = cls(**vars(new_context()), plugin=plugin)
        # xDSL's own passes may ask for any of its dialects.
        for name, load_dialect in get_all_dialects().items():
            if name not in context.registered_dialect_names:
                context.register_dialect(name, load_dialect)
        return context

    def clone(self) -> Self:
        return replace(super().clone(), plugin=self.plugin)


def plugin_of(context: Context) -> Plugin:
    """The extensions in force for a pass that was given this context."""
    return context.plugin if isinstance(context, PluginContext) else Plugin()
