"""How a function's flat arguments and results are nested for its Python caller.

The description is JSON in the function's `smelt.nesting` attribute, so it goes wherever the IR
goes, and needs no torch to be read. A tree is `null` for the next flat value, `{"fixed": x}` for a
constant, or `{"tuple": [...]}`, `{"list": [...]}` or `{"dict": [...]}`. A dict or a named tuple has
`"keys"`. A container of a class registered with PyTorch has `"class"`; without torch it is plain.
"""

import json
import sys
from collections import namedtuple
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

Tree = dict[str, Any] | None


class Nesting:
    def __init__(self, text: str) -> None:
        self.text = text
        description = json.loads(text)
        self._arguments: list[Tree] = description["arguments"]
        self._names: list[str] = description["names"]
        self._results: Tree = description["results"]

    def flatten(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        given = dict(zip(self._names, arguments, strict=False))
        if len(arguments) > len(self._names) or sorted([*given, *keywords]) != sorted(self._names):
            found = f"{len(arguments)} by position and ({', '.join(keywords)}) by name"
            raise TypeError(f"expected the arguments ({', '.join(self._names)}), got {found}")
        given.update(keywords)
        trees = zip(self._names, self._arguments, strict=True)
        return [leaf for name, tree in trees for leaf in _leaves(tree, given[name], name)]

    @property
    def argument_names(self) -> list[str]:
        """A name for each flat argument, such as `batch.ids` for `batch["ids"]`."""
        trees = zip(self._names, self._arguments, strict=True)
        return [path for name, tree in trees for path in _paths(tree, name)]

    @property
    def result_names(self) -> list[str]:
        """Likewise. Only a key names a result, so one that is under none has an empty name."""
        paths = (path.removeprefix(".") for path in _paths(self._results, ""))
        return ["" if path.replace(".", "").isdigit() else path for path in paths]

    def unflatten(self, results: Sequence[Any]) -> Any:
        return _build(self._results, iter(results))


def _pytree() -> Any:
    return sys.modules.get("torch.utils._pytree")


def _kind(container: dict[str, Any]) -> str:
    return next(kind for kind in ("dict", "list", "tuple") if kind in container)


def _paths(tree: Tree, path: str) -> Iterator[str]:
    if tree is None:
        yield path
    elif "fixed" not in tree:
        trees = tree[_kind(tree)]
        for key, subtree in zip(tree.get("keys", range(len(trees))), trees, strict=False):
            yield from _paths(subtree, f"{path}.{key}")


def _leaves(tree: Tree, value: Any, path: str) -> Iterator[Any]:
    if tree is None:
        yield value
        return
    if "fixed" in tree:
        if json.dumps(value, default=str) != json.dumps(tree["fixed"]):
            raise ValueError(f"argument {path} was exported as the constant {tree['fixed']!r}")
        return
    trees = tree[_kind(tree)]
    keys = tree.get("keys", range(len(trees)))
    if "dict" in tree and isinstance(value, Mapping):
        children = [value[key] for key in keys] if set(value) == set(keys) else None
    elif isinstance(value, tuple | list):
        children = list(value) if "dict" not in tree else None
    elif "class" in tree and _pytree():
        children = _pytree().tree_leaves(value, is_leaf=lambda child: child is not value)
    else:
        children = None
    if children is None or len(children) != len(trees):
        expected = f"the keys {keys}" if "dict" in tree else f"{len(trees)} items"
        raise TypeError(f"argument {path} must be a container with {expected}")
    for key, subtree, child in zip(keys, trees, children, strict=True):
        yield from _leaves(subtree, child, f"{path}[{key!r}]")


def _build(tree: Tree, leaves: Iterator[Any]) -> Any:
    if tree is None:
        return next(leaves)
    if "fixed" in tree:
        return tree["fixed"]
    kind = _kind(tree)
    children = [_build(subtree, leaves) for subtree in tree[kind]]
    if "class" in tree and _pytree():
        with suppress(NotImplementedError):  # The class's module has not been imported.
            return _pytree().treespec_loads(tree["class"]).unflatten(children)
    if kind == "dict":
        return dict(zip(tree["keys"], children, strict=True))
    if "keys" in tree:
        return _named_tuple(tuple(tree["keys"]))(*children)
    return children if kind == "list" else tuple(children)


@cache
def _named_tuple(fields: tuple[str, ...]) -> Any:
    return namedtuple("Results", fields)
