"""Telling a misspelt op name from the name of somebody's custom op."""

from difflib import get_close_matches
from functools import lru_cache

from xdsl.ir import Dialect

from torchsmelt.dialects.torch.ops import op_class, op_names
from torchsmelt.dialects.torch.schemas import overloads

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
    is_wrong = is_near or "::" in name or namespace in _CLOSED_NAMESPACES
    lacks_namespace = overloads(f"aten.{namespace}") and (not dot or op_class(f"aten.{name}"))
    if lacks_namespace:
        return f"there is no op named {name}; the names of PyTorch's ops start with aten."
    return _complaint(name, op_names()) if is_wrong else None


def _complaint(name: str, known: list[str]) -> str:
    plain = name.removesuffix(".default")
    close = [each for each in overloads(plain) if not each.endswith("out")]
    close = close or get_close_matches(plain, known, 1)
    return f"there is no op named {name}" + (
        f"; did you mean {' or '.join(close)}?" if close else ""
    )
