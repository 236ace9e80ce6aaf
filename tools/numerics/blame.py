"""Once a pass has changed a result: the rewrite that did it, and the first op that differs."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic, source_name
from torchsmelt.passes.general.watching import RewriteAttempt, watching_rewrites
from torchsmelt.passes.manager.pass_manager import PassManager
from torchsmelt.tools.numerics.comparing import difference, is_inexact, widened
from torchsmelt.tools.numerics.running import Interpreted, Runnable, origin_of


class _Halt(BaseException):
    """Stops a pass midway. It is no `Exception`, which the pass manager would call a crash."""


def faulty_rewrite(
    module_pass: ModulePass, before: Runnable, is_wrong: Callable[[ModuleOp], bool]
) -> Diagnostic | None:
    """Run the pass again, halted after so many rewrites, and bisect on that number."""

    def run(limit: int | None) -> tuple[ModuleOp, list[RewriteAttempt]]:
        module, attempts = before.module.clone(), list[RewriteAttempt]()

        def count(attempt: RewriteAttempt) -> None:
            attempts.append(attempt)
            if len(attempts) == limit:
                raise _Halt

        with suppress(_Halt), watching_rewrites(count):
            PassManager([module_pass], plugins=[before.plugin]).run(module, verify=False)
        return module, attempts

    attempts = run(None)[1]
    first = bisect_left(range(len(attempts)), True, key=lambda n: is_wrong(run(n + 1)[0]))
    if first == len(attempts):
        return None
    name, op, *_ = attempts[first]
    return Diagnostic(f"the fault is in {name}, on this {source_name(op)}", op.location)


def first_differing_op(
    before: Runnable, old_arguments: Sequence[Any], after: Runnable, new_arguments: Sequence[Any]
) -> Diagnostic | None:
    """The first op whose tensor is none that the function computed before the pass.

    An op is judged only if the user's op that it comes from gave a tensor of that size.
    """
    try:
        old, new = before.intermediates(old_arguments), after.intermediates(new_arguments)
    except CompileError:
        return None
    # Below the torch dialect a tensor may have any layout, so only its sorted elements count.
    form = np.ravel if isinstance(after, Interpreted) else _sorted
    for op, array in new:
        alike = [x for x in old if (x.array.dtype, x.array.size) == (array.dtype, array.size)]
        own = [x for x in alike if origin_of(x.op) == origin_of(op)]
        elements = form(array)
        if own and all(difference(form(x.array), elements) for x in (*own, *alike)):
            message = f"the first value that differs comes from this {source_name(op)}"
            return Diagnostic(message, op.location)
    return None


def _sorted(array: Array) -> Array:
    return np.sort(widened(array) if is_inexact(array) else array, None).astype(array.dtype)
