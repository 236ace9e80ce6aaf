"""The help text of each pass and option, read from docstrings for `--help` and the manual."""

import ast
import dataclasses
import inspect
import textwrap
from itertools import pairwise
from typing import NamedTuple, cast

from xdsl.passes import ModulePass

from torchsmelt.passes.manager.pipeline_text import option_default, option_fields, option_text


class OptionDescription(NamedTuple):
    name: str
    default: str | None
    """As a pipeline spells it; None if the option is required."""
    text: str


class PassDescription(NamedTuple):
    name: str
    text: str
    options: list[OptionDescription]

    @property
    def summary(self) -> str:
        return " ".join(self.text.partition("\n\n")[0].split())


def describe(pass_class: type[ModulePass]) -> PassDescription:
    texts: dict[str, str] = {}
    for base in reversed(pass_class.__mro__):
        if issubclass(base, ModulePass):
            texts |= _docstrings(base)
    options = []
    for name, field in option_fields(pass_class).items():
        default = option_default(field)
        spelled = None if default is dataclasses.MISSING else option_text(default)
        options.append(OptionDescription(name, spelled, texts.get(field.name, "")))
    text = texts.get("__doc__") or inspect.getdoc(pass_class) or ""
    return PassDescription(pass_class.name, text, options)


def _docstrings(pass_class: type[ModulePass]) -> dict[str, str]:
    """Read from the source, for Python discards those of fields, and with -OO the class's too."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(pass_class))).body[0]
    except (OSError, TypeError, SyntaxError):
        return {}
    texts = {"__doc__": ast.get_docstring(cast(ast.ClassDef, definition)) or ""}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                texts[name] = " ".join(text.split())
    return texts
