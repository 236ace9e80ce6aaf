"""What a program was compiled from, kept so that it can be saved or pickled later."""

import hashlib
import mmap
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, cast

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.ir import Attribute

from torchsmelt.dialects.core.arrays import Array, DistinctArrays, bytes_of
from torchsmelt.dialects.core.threads import TaskThreads
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.text import parse, parse_contents, verify
from torchsmelt.dialects.text.file_kinds import Contents
from torchsmelt.dialects.text.printing.printer import ModulePrinter, PrintOptions
from torchsmelt.dialects.text.source import release_pages, reported_name
from torchsmelt.dialects.text.weights import read_weights
from torchsmelt.dialects.torch.literals import TensorLiteral
from torchsmelt.dialects.torch.literals.parsing import Blob, Blobs, adopted
from torchsmelt.importing import import_onnx, is_onnx
from torchsmelt.naming import mark_argument_names
from torchsmelt.passes.manager.module_hash import ModuleHasher, module_hash
from torchsmelt.storage.private_copies import copies_of_arrays, copy_of_file

Source: TypeAlias = "ModuleSource | FileSource"

_SAMPLES, _SAMPLE_BYTES = 64, 1024
_CHUNK_BYTES = 8 << 20
_MOST_INLINED_ELEMENTS, _LEAST_INLINED_SPLAT = 16, 1024

_FOLDER_OF_LOCATION = re.compile(r'"(?=/|\\\\|[A-Za-z]:)(?=[^"]*":\d+:\d)[^"]*(?:/|\\\\)')
"""In `"FOLDER/FILE":LINE:COLUMN`, the quote and a folder that is absolute on POSIX or Windows."""


class ModuleSource:
    """A module that nothing else changes. Its copies share its weights."""

    meets_contract = False
    """Whether this process has already taken it to the backend contract. No pickle says so."""

    def __init__(self, module: ModuleOp, borrows_weights: bool = False) -> None:
        """With `borrows_weights`, its arrays are the caller's until `taking_weights` has ended."""
        self.original = module
        self._borrowed: dict[int, Array] = {}
        if borrows_weights:
            # A literal remembers its digest, and the array may have changed since then.
            _replace_arrays(module, lambda array: self._borrowed.setdefault(id(array), array))
        self._lenders = {id(_memory_owner(array)) for array in self._borrowed.values()}

    def module(self) -> ModuleOp:
        return self.original.clone()

    def is_borrowed(self, array: Array) -> bool:
        """Whether it is a view of memory that the caller may later change or free."""
        return id(_memory_owner(array)) in self._lenders

    def sample(self) -> str:
        """Quick to find, and equal for equal sources. Places count, since errors quote them."""
        places = [Diagnostic("", op.location).position for op in self.original.walk()]
        return f"{ModuleHasher(sample_weights=True).hash(self.original)} {places}"

    def digest(self) -> str:
        """With `sample`, this tells any two sources apart."""
        return module_hash(self.original)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reduced(self.module())


@dataclass(frozen=True)
class FileSource:
    """A private copy of a large file, parsed when needed so that no decoded weights are kept."""

    name: str
    contents: Contents
    meets_contract = False

    def module(self) -> ModuleOp:
        module = mark_argument_names(parse_contents(self.contents, self.name))
        release_pages(self.contents, 0, len(self.contents))
        return module

    def is_borrowed(self, array: Array) -> bool:
        return False

    def sample(self) -> str:
        return f"{self.name} {self._digest(len(self.contents) // _SAMPLES, _SAMPLE_BYTES)}"

    def digest(self) -> str:
        return self._digest(_CHUNK_BYTES, _CHUNK_BYTES)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reduced(self.module())

    def _digest(self, step: int, length: int) -> str:
        digest = hashlib.sha256()
        for start in range(0, len(self.contents), step):
            digest.update(memoryview(self.contents)[start : start + length])
            release_pages(self.contents, start, start + step)
        return digest.hexdigest()


@contextmanager
def taking_weights(sources: Sequence[Source]) -> Iterator[None]:
    """Copy the borrowed weights while the block compiles them, and keep only the copies."""
    borrowers = [each for each in sources if isinstance(each, ModuleSource) and each._borrowed]
    arrays = {key: array for each in borrowers for key, array in each._borrowed.items()}

    def copied() -> dict[int, Array]:
        firsts = list(map(DistinctArrays(), arrays.values()) if sources[1:] else arrays.values())
        distinct = {id(first): first for first in firsts}
        copies = dict(zip(distinct, copies_of_arrays(list(distinct.values())), strict=True))
        return {key: copies[id(first)] for key, first in zip(arrays, firsts, strict=True)}

    with TaskThreads(1) as background:
        copying = background.submit(copied)
        yield
    for source in borrowers:
        _replace_arrays(source.original, lambda array: copying.result()[id(array)])
        source._borrowed, source._lenders = {}, set()


def source_of(
    given: object,
    weights: str | os.PathLike[str] | None = None,
    has_plugins: bool = False,
    for_linking: bool = False,
) -> Source:
    """With `for_linking`, a model's weights keep their names, however small they are."""
    if isinstance(given, str | os.PathLike):
        return _file_source(
            os.fspath(given), None if weights is None else Path(weights), for_linking
        )
    if weights is not None:
        raise TypeError("weights= goes with the path of a file")
    if isinstance(given, ModuleOp):
        _replace_attributes(module := given.clone(), adopted)
        verify(module)
        return ModuleSource(mark_argument_names(module, given), borrows_weights=True)
    export = sys.modules.get("torch.export")
    if export and isinstance(given, export.ExportedProgram):
        from torchsmelt.frontend.pytorch.exported import import_program

        return ModuleSource(import_program(given, has_plugins, for_linking), borrows_weights=True)
    raise TypeError(
        f"expected a path, a ModuleOp or an ExportedProgram, got {type(given).__name__}"
        + ("; capture it with torch.export.export first" if callable(given) else "")
    )


def text_and_weights(module: ModuleOp) -> tuple[str, dict[str, TensorLiteral]]:
    """The module's text, and the resources that it only names. No location is an absolute path.

    The module is changed: the text spells tiny tensors, and uniform ones such as an empty cache.
    """

    def inlined(attribute: Attribute) -> Attribute:
        if not isinstance(attribute, TensorLiteral) or attribute.array is None:
            return attribute
        is_tiny = attribute.size <= _MOST_INLINED_ELEMENTS
        is_uniform = attribute.size >= _LEAST_INLINED_SPLAT and attribute.is_splat
        return replace(attribute, key=None) if is_tiny or is_uniform else attribute

    _replace_attributes(module, inlined)
    printer = ModulePrinter(module, PrintOptions(debuginfo=True, resources=False))
    return _FOLDER_OF_LOCATION.sub('"', "".join(printer.render())), printer.resources


class EntryText(NamedTuple):
    text: str

    stored_as: Mapping[str, str]
    """For each resource of the text, its key among the weights of all the entry points."""


def entry_texts(
    sources: Mapping[str, Source],
) -> tuple[dict[str, EntryText], dict[str, TensorLiteral]]:
    """The text of each entry point, and their weights, of which equal ones are there once."""
    texts, weights = dict[str, EntryText](), dict[str, TensorLiteral]()
    distinct, keys = DistinctArrays(), dict[int, str]()
    for entry, source in sources.items():
        text, resources = text_and_weights(source.module())
        stored_as = {}
        for key, weight in resources.items():
            if (identity := id(distinct(cast(Array, weight.array)))) not in keys:
                keys[identity] = key
                while keys[identity] in weights:
                    keys[identity] = f"{entry}/{keys[identity]}"
                weights[keys[identity]] = weight
            stored_as[key] = keys[identity]
        texts[entry] = EntryText(text, stored_as)
    return texts, weights


def parsed_entries(
    texts: Mapping[str, EntryText], weights: Mapping[str, Blob], name: str = "<pickle>"
) -> dict[str, ModuleSource]:
    return {
        entry: ModuleSource(parse(text, name, weights={k: weights[s] for k, s in keys.items()}))
        for entry, (text, keys) in texts.items()
    }


def _file_source(path: str, weights: Path | None, for_linking: bool) -> Source:
    if "\n" in path and "func.func" in path:
        raise TypeError("expected a path, got the text of a module; pass it to parse first")
    contents, name = copy_of_file(path), reported_name(path)
    if is_onnx(contents, name):
        if weights is not None:
            raise CompileError(Diagnostic(f"{name} is an ONNX model, which names its own weights"))
        module = import_onnx(contents, name, infer_types=False, for_linking=for_linking)
        return ModuleSource(module, borrows_weights=True)
    if weights is None and isinstance(contents, mmap.mmap):
        return FileSource(name, contents)
    blobs = Blobs()
    if weights is not None:
        blobs = Blobs(read_weights(copy_of_file(weights), weights), weights_file=str(weights))
    return ModuleSource(mark_argument_names(parse_contents(contents, name, blobs)))


def _replace_arrays(module: ModuleOp, substitute: Callable[[Array], Array]) -> None:
    """Make each literal anew, around the array that `substitute` gives for its own."""
    made: dict[int, tuple[TensorLiteral, TensorLiteral]] = {}

    def remade(attribute: Attribute) -> Attribute:
        if not isinstance(attribute, TensorLiteral) or attribute.array is None:
            return attribute
        if id(attribute) not in made:
            new = replace(attribute, array=substitute(attribute.array))
            made[id(attribute)] = attribute, new  # An id is unique only while it lives.
        return made[id(attribute)][1]

    _replace_attributes(module, remade)


def _replace_attributes(module: ModuleOp, substitute: Callable[[Attribute], Attribute]) -> None:
    def replaced(attribute: Attribute) -> Attribute:
        match attribute:
            case ArrayAttr():
                return ArrayAttr(map(replaced, attribute.data))
            case DictionaryAttr():
                return DictionaryAttr({key: replaced(a) for key, a in attribute.data.items()})
        return substitute(attribute)

    for op in module.walk():
        for entries in (op.properties, op.attributes):
            entries.update({name: replaced(attribute) for name, attribute in entries.items()})


def _memory_owner(view: object) -> object:
    base = view.obj if isinstance(view, memoryview) else getattr(view, "base", None)
    return view if base is None else _memory_owner(base)


def _reduced(module: ModuleOp) -> tuple[Any, ...]:
    text, weights = text_and_weights(module)
    arrays = {key: weight.array for key, weight in weights.items() if weight.array is not None}
    return _restored, (text, {key: bytes_of(array) for key, array in arrays.items()})


def _restored(text: str, weights: Mapping[str, Array]) -> ModuleSource:
    return ModuleSource(parse(text, weights={key: Blob(data) for key, data in weights.items()}))
