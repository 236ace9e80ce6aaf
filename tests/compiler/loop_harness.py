"""Runs loop IR through the native back end alone, without the passes or the runtime."""

import numpy as np

from torchsmelt.dialects.dtypes import DType
from torchsmelt.dialects.text import parse
from torchsmelt.native import machine
from torchsmelt.native.frame import Slot, take_results
from torchsmelt.native.pool import pool_address
from torchsmelt.native.translation import translate

HOST = machine.host()
X86 = "x86_64-unknown-linux-gnu"
CPUS = {"host": HOST}
if HOST.is_x86:
    CPUS["sse2"] = machine.describe(HOST.triple, "x86-64")
if HOST.target == "avx512":
    CPUS["avx2"] = machine.describe(HOST.triple, "haswell")


class CallFailed(Exception):
    pass


def translated(text, cpu=HOST):
    module = parse(text, filename="loops.mlir")
    return translate(module, module.body.block.first_op, cpu)


class Compiled:
    def __init__(self, text, cpu=HOST):
        self.translation = translated(text, cpu)
        self.entry = machine.load(machine.object_code(self.translation.llvm, cpu))
        self.random = np.zeros(2, np.int64)
        self.timers = np.zeros((len(self.translation.launches) + 1, 2), np.int64)
        self.constants = [op.array for op in self.translation.constants]

    def __call__(self, *arrays, **symbols):
        interface = self.translation.interface
        constants = np.array([array.ctypes.data for array in self.constants], np.int64)
        frame = np.zeros(interface.slots, np.int64)
        frame[Slot.POOL] = pool_address(interface.workers)
        frame[Slot.RANDOM], frame[Slot.TIMERS] = self.random.ctypes.data, self.timers.ctypes.data
        frame[Slot.CONSTANTS] = constants.ctypes.data
        frame[Slot.ARGUMENTS : interface.first_result] = [
            *(array.ctypes.data for array in arrays),
            *(symbols[name] for name in interface.symbols),
        ]
        self.entry(frame.ctypes.data)
        results = take_results(frame, interface)
        if frame[Slot.ERROR]:
            failure = self.translation.failures[frame[Slot.ERROR] - 1]
            raise CallFailed(f"{failure.message}: {frame[Slot.VALUE]}")
        return results


def kernel_program(body, symbols=(), **arrays):
    """A program that launches `body` on buffers like `arrays`; those named `out*` come last."""
    types = {
        name: f"!memory.buffer<[{array.size}], {DType[array.dtype.name]}>"
        for name, array in arrays.items()
    }
    parameters = ", ".join(f"%{name}: {type}" for name, type in types.items())
    inputs = ", ".join(f"%{name}" for name in arrays if not name.startswith("out"))
    outputs = ", ".join(f"%{name}" for name in arrays if name.startswith("out"))
    return f"""
func.func @main(%sizes: !memory.buffer<[{", ".join(symbols)}], i1>, {parameters}) {{
  loop.launch @kernel({inputs}) into ({outputs})
  func.return
}}
func.func private @kernel({parameters}) {{
{body}
  func.return
}}"""


def compile_kernel(body, cpu=HOST, symbols=(), **arrays):
    compiled = Compiled(kernel_program(body, symbols, **arrays), cpu)
    return lambda *buffers, **sizes: compiled(np.empty(0), *(buffers or arrays.values()), **sizes)
