"""Telling a misspelt op name from the name of somebody's custom op."""

from difflib import get_close_matches
from functools import lru_cache

from xdsl.ir import Dialect

from torchsmelt.dialects.torch.ops import op_class, op_names

_CLOSED_NAMESPACES = ("aten", "prim", "prims")


def misspelling(name: str, dialect: Dialect | None = None) -> str | None:
    """A complaint if no op can be called `name`. `dialect` is the one that its prefix names."""
    if dialect is None:
        return _torch_misspelling(name)
    known = [op.name for op in dialect.operations]
    return None if name in known else _complaint(name, known)


@lru_cache(maxsize=4096)
def _torch_misspelling(name: str) -> str | None:
    if op_class(name):
        return None
    namespace, dot, rest = name.partition(".")
    is_near = op_class(f"aten.{rest}") and get_close_matches(namespace, ["aten"], 1, 0.75)
    is_wrong = not dot or is_near or "::" in name or namespace in (*_CLOSED_NAMESPACES, "torch")
    return _complaint(name, op_names()) if is_wrong else None


def _complaint(name: str, known: list[str]) -> str:
    close = get_close_matches(name.removesuffix(".default"), known, 1)
    return f"there is no op named {name}" + "".join(f"; did you mean {each}?" for each in close)
