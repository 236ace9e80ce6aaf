"""From a planned function to the Python module that a `Program` runs."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from torchsmelt.backend.calls import CallSite
from torchsmelt.backend.description import Generated, failure_of
from torchsmelt.backend.numba.running.loading import PythonModule
from torchsmelt.backend.numba.running.runner import PythonCode
from torchsmelt.backend.numba.writing.expressions import held_as
from torchsmelt.backend.numba.writing.host import HostWriter
from torchsmelt.backend.numba.writing.module import HOST, assembled, write_kernels
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.loop.verifier import argument_symbols
from torchsmelt.dialects.memory import buffer_type


def generate(module: ModuleOp, function: FuncOp) -> Generated:
    unit, plan, weights = write_kernels(module, function, has_runtime=True)
    hosts = (
        HostWriter(unit, plan).write(HOST),
        HostWriter(unit, plan, is_timed=True).write(f"{HOST}_timed"),
    )
    text = assembled([*unit.definitions, *hosts], '"""The kernels of a torchsmelt.Program."""')
    signatures = {
        name: [(held_as(type.dtype), type.is_array, type.is_written) for type in types]
        for name, types in unit.signatures.items()
    }
    # On the caller's thread, so that Ctrl-C can end it.
    compiled = PythonModule(text, signatures).compiled()
    code = PythonCode(
        compiled,
        tuple(unit.parallel),
        unit.workers,
        tuple((name, CallSite.of(op)) for op, name in plan.calls.items()),
        tuple((held_as(t.dtype), sizes.product(t.shape)) for t in map(buffer_type, function.args)),
        argument_symbols(function),
        tuple(held_as(DType[array.dtype.name]) for array in weights),
        tuple(failure_of(op, message) for op, message in unit.failures),
    )
    return Generated(text, weights, lambda: code)
