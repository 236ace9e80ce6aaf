"""The search for a smaller module that still fails: bisection, and then delta debugging.

A test takes seconds, so the edits that may remove the most come first.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from torchsmelt.dialects.diagnostics import CompileError
from torchsmelt.dialects.text import verify
from torchsmelt.passes.general.builder import erase, ops_in
from torchsmelt.passes.general.functions import functions_in, return_of
from torchsmelt.passes.manager.module_hash import ModuleHasher
from torchsmelt.passes.manager.pass_manager import PassManager
from torchsmelt.tools.progress import Progress
from torchsmelt.tools.reduce import edits

ModuleEdit = Callable[[ModuleOp], object]


class Reduction:
    """`module` is always the smallest one found on which `fails` holds."""

    def __init__(self, module: ModuleOp, fails: Callable[[ModuleOp], bool], progress: Progress):
        self.module = module
        self._fails, self._progress = fails, progress
        self._hash = ModuleHasher(sample_weights=True).hash
        self._seen = {self._hash(module)}
        self._tests = 0

    def run(self) -> None:
        before = None
        while before is not self.module:
            before = self.module
            self._minimize("dropping functions", lambda module: list(module.ops), _erase_all)
            self._attempt("inlining", partial(PassManager("inline,symbol-dce").run, verify=False))
            for number in range(len(functions_in(self.module))):
                self._reduce_function(partial(_function, number))

    def _reduce_function(self, function: Callable[[ModuleOp], FuncOp]) -> None:
        def weights(module: ModuleOp) -> Sequence[Any]:
            return edits.weights_of(function(module))

        def remove(module: ModuleOp, ops: Sequence[Any]) -> None:
            edits.remove_ops(function(module), ops)

        def fill(module: ModuleOp, ops: Sequence[Any]) -> None:
            edits.fill_weights(ops)

        # Every later test is quicker without the weights.
        if weights(self.module):
            for title, edit in (("filling weights", fill), ("passing weights", remove)):
                if self._attempt(title, partial(_apply, edit, weights, slice(None))):
                    break
        self._narrow(lambda module: _outer_steps(function(module)), remove)
        self._minimize("dropping ops", lambda module: edits.steps_of(function(module)), remove)
        self._minimize(
            "dropping results",
            lambda module: range(len(return_of(function(module)).operands)),
            lambda module, positions: edits.remove_results(function(module), positions),
        )
        self._minimize("filling weights", weights, fill)
        self._minimize("passing weights", weights, remove)

    def _narrow(self, steps: Callable[[ModuleOp], Sequence[Any]], remove: Any) -> None:
        """Bisect for the op with which the failure begins, and keep few of those before it."""
        passing = 0
        while (count := len(steps(self.module))) > passing + 1:
            middle = (passing + count) // 2
            edit = partial(_apply, remove, steps, slice(middle, None))
            if not self._attempt("dropping the last ops", edit):
                passing = middle
        kept = 1
        while kept < len(steps(self.module)):
            if self._attempt(
                "dropping the first ops", partial(_apply, remove, steps, slice(-kept))
            ):
                return
            kept *= 2

    def _minimize(self, title: str, items: Callable[[ModuleOp], Sequence[Any]], edit: Any) -> None:
        """Apply an edit that takes items out of the list to all, then to halves, and so on."""
        length = len(items(self.module))
        while length:
            for end in range(len(items(self.module)), 0, -length):
                self._attempt(title, partial(_apply, edit, items, slice(max(end - length, 0), end)))
            length = min((length + 1) // 2, length - 1)

    def _attempt(self, title: str, edit: ModuleEdit) -> bool:
        """Keep the edit if it gives a new and valid module, with some work in it, that fails."""
        try:
            edit(candidate := self.module.clone())
            verify(candidate)
        except CompileError:
            return False
        if (digest := self._hash(candidate)) in self._seen or not candidate.body.block.first_op:
            return False
        self._seen.add(digest)
        self._tests += 1
        self._progress.activity = f"test {self._tests}: {title}"
        if not self._fails(candidate):
            return False
        self.module = candidate
        self._progress.echo(f"test {self._tests}: {len(ops_in(candidate))} ops after {title}")
        return True


def _apply(edit: Any, items: Callable[[ModuleOp], Sequence[Any]], part: slice, module: Any) -> None:
    edit(module, items(module)[part])


def _function(number: int, module: ModuleOp) -> FuncOp:
    return functions_in(module)[number]


def _outer_steps(function: FuncOp) -> Sequence[Any]:
    return [op for op in edits.steps_of(function) if op.parent is function.body.block]


def _erase_all(module: ModuleOp, ops: Sequence[Any]) -> None:
    for op in ops:
        erase(op)
