"""MLIR's textual form of a pipeline: `builtin.module(func.func(cse),inline{option=value})`."""

import dataclasses
import difflib
import re
import types
import typing
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Any

from xdsl.passes import ModulePass

from torchsmelt.dialects.text.extensions import installed_passes
from torchsmelt.passes.manager.errors import PipelineError
from torchsmelt.passes.manager.nesting import InFunctions, InNestedModules, NestedPipeline
from torchsmelt.passes.manager.plugin import Plugin
from torchsmelt.passes.manager.registry import PASSES, load_pass
from torchsmelt.passes.manager.upstream_names import advice_on, inert_option

_ELEMENT = re.compile(r"([\w.$-]+)\s*(?:\{(.*)\}|\((.*)\))?", re.DOTALL)
_CLOSERS = {"(": ")", "{": "}", "[": "]", '"': '"', "'": "'"}
_QUOTES = "\"'"
_TRUTHS = {"": True, "true": True, "1": True, "false": False, "0": False}
_DEEPEST_NESTING = 32


def parse_pipeline(text: str, plugin: Plugin) -> list[ModulePass]:
    """Build the passes that the text names. The outermost `builtin.module(...)` is optional."""
    return _parse_list(text, plugin, outermost=True)


def build_pass(name: str, options: str, plugin: Plugin) -> ModulePass:
    """Build one pass from its name and options, as in `max-iterations=3 legal-ops=a,b`."""
    pass_class = require_pass(name, plugin)
    fields = option_fields(pass_class)
    annotations = _annotations(pass_class) if options.strip() else {}
    values = {}
    for option in _split(_unwrap(options.strip()), " "):
        key, _, value = option.partition("=")
        field = fields.get(key.replace("_", "-"))
        if field is None and (inert := inert_option(name, key)):
            try:
                _convert(_unwrap(value), inert.kind, plugin)
            except PipelineError as error:
                raise PipelineError(f"{name}: {key}: {inert.advice or error}") from None
            continue
        if field is None:
            choices = f"its options are {', '.join(fields)}" if fields else "it takes none"
            raise PipelineError(f"{name}: no option '{key}'; {choices}")
        try:
            values[field.name] = _convert(_unwrap(value), annotations[field.name], plugin)
        except PipelineError as error:
            raise PipelineError(f"{name}: {key}: {error}") from None
    for key, field in fields.items():
        if field.name not in values and option_default(field) is dataclasses.MISSING:
            raise PipelineError(f"{name}: the option '{key}' is required")
    try:
        return pass_class(**values)
    except ValueError as error:
        raise PipelineError(f"{name}: {error}") from None


def find_pass(name: str, plugin: Plugin) -> type[ModulePass] | None:
    """Look among the plug-in's passes, then ours, then xDSL's, then those that are installed."""
    if name in plugin.passes:
        return plugin.passes[name]
    if name in PASSES:
        return load_pass(name)
    from xdsl.transforms import get_all_passes

    load = get_all_passes().get(name) or installed_passes().get(name)
    return load() if load else None


def pass_names(plugin: Plugin) -> list[str]:
    """Those to suggest for a mistyped one."""
    return [*plugin.passes, *PASSES, *installed_passes()]


def require_pass(name: str, plugin: Plugin) -> type[ModulePass]:
    if pass_class := find_pass(name, plugin):
        return pass_class
    hint = advice_on(name) or suggestion(name, pass_names(plugin))
    raise PipelineError(f"no pass named '{name}'{hint}")


def pass_text(module_pass: ModulePass) -> str:
    """The text that `parse_pipeline` reads back as this pass."""
    if isinstance(module_pass, NestedPipeline):
        return f"{module_pass.name}({option_text(module_pass.pipeline)})"
    options = " ".join(
        f"{key}={option_text(value)}"
        for key, field in option_fields(type(module_pass)).items()
        if (value := getattr(module_pass, field.name)) != option_default(field)
    )
    return f"{module_pass.name}{{{options}}}" if options else module_pass.name


def option_text(value: object) -> str:
    """An option's value as a pipeline spells it."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case ModulePass():
            return pass_text(value)
        case Enum():
            return option_text(value.value)
        case tuple() | list():
            return ",".join(map(option_text, value))
        case _:
            return f"{value}" if re.fullmatch(r"[\w.+/-]*", f"{value}") else f'"{value}"'


def option_fields(pass_class: type[ModulePass]) -> dict[str, dataclasses.Field[Any]]:
    """The fields of a pass, by their names in a pipeline."""
    return {f.name.replace("_", "-"): f for f in dataclasses.fields(pass_class) if f.init}


def option_default(field: dataclasses.Field[Any]) -> object:
    """The value of an option that is not given, or `dataclasses.MISSING`."""
    factory = field.default_factory
    return field.default if factory is dataclasses.MISSING else factory()


def suggestion(name: str, choices: Iterable[str]) -> str:
    """The end of a message about a mistyped name; empty if no choice is like it."""
    close = difflib.get_close_matches(name, list(choices), n=1)
    return f"; did you mean '{close[0]}'?" if close else ""


def _parse_list(text: str, plugin: Plugin, *, outermost: bool = False) -> list[ModulePass]:
    passes: list[ModulePass] = []
    for element in _split(text, ","):
        match = _ELEMENT.fullmatch(element)
        if match is None:
            expected = "'pass', 'pass{options}' or 'op(passes)'"
            raise PipelineError(f"expected {expected}, got '{element}'")
        name, options, nested = match.groups()
        if nested is None:
            passes.append(build_pass(name, options or "", plugin))
        elif name == "builtin.module" and not outermost:
            passes.append(InNestedModules(tuple(_parse_list(nested, plugin))))
        elif name == "func.func":
            passes.append(InFunctions(tuple(_parse_list(nested, plugin))))
        elif name in ("builtin.module", "any"):
            passes += _parse_list(nested, plugin)
        else:
            raise PipelineError(f"passes nest under builtin.module or func.func, not '{name}'")
    return passes


def _annotations(pass_class: type[ModulePass]) -> dict[str, Any]:
    try:
        return typing.get_type_hints(pass_class)
    except NameError as error:
        raise PipelineError(f"{pass_class.name}: cannot read its options' types: {error}") from None


def _split(text: str, separator: str) -> list[str]:
    """Cut at each comma, or at each run of spaces, that is outside brackets and quotes."""
    parts, start = [], 0
    awaited: list[str] = []
    for position, character in enumerate(text):
        if awaited and character == awaited[-1]:
            awaited.pop()
        elif awaited and awaited[-1] in _QUOTES:
            continue
        elif character in _CLOSERS:
            awaited.append(_CLOSERS[character])
            if len(awaited) > _DEEPEST_NESTING:
                raise PipelineError(f"the pipeline nests more than {_DEEPEST_NESTING} deep")
        elif character in _CLOSERS.values():
            raise PipelineError(f"unexpected '{character}' in '{text}'")
        elif not awaited and (" " if character.isspace() else character) == separator:
            part = text[start:position].strip()
            # A space after a comma continues a list.
            if separator == "," or not part.endswith(","):
                parts.append(part)
                start = position + 1
    if awaited:
        raise PipelineError(f"missing '{awaited[-1]}' in '{text}'")
    return [part for part in (*parts, text[start:].strip()) if part]


def _unwrap(text: str) -> str:
    """Remove the quotes or braces around a whole value."""
    is_wrapped = len(text) > 1 and text[0] in "{\"'" and text[-1] == _CLOSERS[text[0]]
    return text[1:-1] if is_wrapped and len(_split(text, ",")) == 1 else text


def _convert(text: str, annotation: Any, plugin: Plugin) -> object:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        if not text and types.NoneType in arguments:
            return None
        *others, last = (choice for choice in arguments if choice is not types.NoneType)
        for choice in others:
            try:
                return _convert(text, choice, plugin)
            except PipelineError:
                continue
        return _convert(text, last, plugin)
    if origin in (tuple, list, Sequence):
        if arguments[0] is ModulePass:
            return tuple(parse_pipeline(text, plugin))
        return tuple(_convert(_unwrap(item), arguments[0], plugin) for item in _split(text, ","))
    if origin is typing.Literal:
        return _choose(text, {option_text(choice): choice for choice in arguments})
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return _choose(text, {option_text(choice): choice for choice in annotation})
    if annotation is bool:
        return _choose(text.lower(), _TRUTHS)
    try:
        return annotation(text)
    except (TypeError, ValueError):
        kind = getattr(annotation, "__name__", annotation)
        raise PipelineError(f"expected a value of type {kind}, got '{text}'") from None


def _choose(text: str, choices: dict[str, Any]) -> object:
    if text not in choices:
        raise PipelineError(f"expected one of {', '.join(filter(None, choices))}, got '{text}'")
    return choices[text]
