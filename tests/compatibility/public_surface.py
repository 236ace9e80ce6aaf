"""Lists what users may rely on, one thing to a line. Run with a release, this prints its list."""

import dataclasses
import inspect
from importlib import import_module
from importlib.metadata import distribution

TAUGHT = {
    "torchsmelt": None,
    "torchsmelt.dialects.diagnostics": ["error_at"],
    "torchsmelt.dialects.semantics": None,
    "torchsmelt.dialects.text": ["parse", "save_weights", "to_text"],
    "torchsmelt.dialects.torch": ["op_name"],
    "torchsmelt.frontend.dynamo": None,
    "torchsmelt.passes.general.builder": ["producer"],
    "torchsmelt.passes.general.rewriter": ["Rewriter.emit"],
    "torchsmelt.runtime.errors": ["ArgumentError"],
}
"""The import paths of the manual and the examples. None stands for the module's `__all__`."""


def names():
    for path, taught in TAUGHT.items():
        module = import_module(path)
        for name in taught or module.__all__:
            owner, _, member = name.partition(".")
            value = getattr(module, owner)
            yield from _described(f"{path}.{name}", getattr(value, member) if member else value)


def _described(name, value):
    yield name
    is_ours = getattr(value, "__module__", "").startswith("torchsmelt")
    if is_ours and inspect.isclass(value):
        ours = [base for base in value.__mro__ if base.__module__.startswith("torchsmelt")]
        for member in sorted({member for base in ours for member in vars(base)}):
            # Users are handed these, and never make one.
            is_made = member == "__init__" and value.__name__ not in ("Program", "Tensor")
            if is_made or not member.startswith("_"):
                yield from _described(f"{name}.{member}", inspect.getattr_static(value, member))
    elif is_ours and inspect.isfunction(value):
        for position, parameter in enumerate(inspect.signature(value).parameters.values()):
            if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
                yield f"{name}(argument {position})"
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                yield f"{name}({parameter.name}=)"
            if parameter.default is not parameter.empty:
                yield f"{name}(without {parameter.name})"


def flags():
    for entry in distribution("torchsmelt").entry_points:
        yield f"{entry.group}: {entry.name}"
        loaded = entry.load()
        for parameter in loaded.params if entry.group == "console_scripts" else ():
            for flag in (*parameter.opts, *parameter.secondary_opts):
                if flag.startswith("-"):
                    yield f"{entry.name} {flag}"
                    choices = getattr(parameter.type, "choices", ())
                    yield from (f"{entry.name} {flag}={choice}" for choice in choices)


def passes(registry="torchsmelt.passes.manager.registry"):
    registry = import_module(registry)
    for name in registry.PASSES:
        yield f"--{name}"
        for option in dataclasses.fields(registry.load_pass(name)):
            if option.init:
                yield f"--{name}={option.name.replace('_', '-')}"


if __name__ == "__main__":
    print(*names(), *flags(), *passes(), sep="\n")
