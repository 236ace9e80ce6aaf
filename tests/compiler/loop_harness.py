"""Runs loop IR through the native back end alone, without the passes or the runtime."""

import ctypes
import mmap

import numpy as np

from torchsmelt.backend.vector import machine
from torchsmelt.backend.vector.running.frame import FrameSlot, libc, take_results
from torchsmelt.backend.vector.running.pool import pool_address
from torchsmelt.backend.vector.translation import translate
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.text import parse

HOST = machine.host()
CPUS = {"host": HOST}
if HOST.is_x86:
    CPUS["sse2"] = machine.describe(HOST.triple, "x86-64")
if HOST.target.startswith("avx512"):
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
        frame[FrameSlot.POOL] = pool_address(interface.workers)
        frame[FrameSlot.RANDOM], frame[FrameSlot.TIMERS] = (
            self.random.ctypes.data,
            self.timers.ctypes.data,
        )
        frame[FrameSlot.CONSTANTS] = constants.ctypes.data
        frame[FrameSlot.ARGUMENTS : interface.first_result] = [
            *(array.ctypes.data for array in arrays),
            *(symbols[name] for name in interface.symbols),
        ]
        self.entry(frame.ctypes.data)
        results = take_results(frame, interface)
        if frame[FrameSlot.ERROR]:
            failure = self.translation.failures[frame[FrameSlot.ERROR] - 1]
            raise CallFailed(f"{failure.message}: {frame[FrameSlot.VALUE]}")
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


def fenced(array, at_end=True):
    """A copy of `array` that ends, or starts, at a page which it is fatal to touch."""
    pages = -(-array.nbytes // mmap.PAGESIZE) + 2
    memory = np.frombuffer(mmap.mmap(-1, pages * mmap.PAGESIZE), np.uint8)
    for fence in (memory[: mmap.PAGESIZE], memory[-mmap.PAGESIZE :]):
        assert libc().mprotect(ctypes.c_void_p(fence.ctypes.data), mmap.PAGESIZE, 0) == 0
    start = memory.size - mmap.PAGESIZE - array.nbytes if at_end else mmap.PAGESIZE
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def tile_kernel(rows, copies, lanes, depth, row="clamp"):
    """`out = tanh(a @ b)` for `s0` rows, by register tiles whose rows are clamped or guarded."""
    width, index = copies * lanes, f"tile * {rows} + i"
    loads = {
        "clamp": f"%a[min({index}, s0 - 1) * {depth} + k]",
        "guard": f"%a[({index}) * {depth} + k] if [s0 - 1 - ({index})]",
    }
    return f"""
loop.for tile < floordiv(s0 + {rows - 1}, {rows}) parallel 2 as worker {{
  loop.for i < {rows} unrolled {{
    loop.for j < {width} vector {lanes} by {copies} {{
      %zero = loop.constant 0.0 : f32
      %sum = loop.for k < {depth} serial (%so_far: f32 = %zero) -> (f32) {{
        loop.prefetch %b[k * {width} + 4096]
        %x = loop.load {loads[row]}
        %y = loop.load %b[k * {width} + j]
        %next = loop.apply muladd(%x, %y, %so_far) : f32
        loop.yield %next
      }}
      loop.store %sum to %out_tiles[(worker * {rows} + i) * {width} + j]
      loop.yield
    }}
    loop.yield
  }}
  loop.for i < min({rows}, s0 - tile * {rows}) serial {{
    loop.for j < {width} vector {lanes} by {copies} {{
      %sum = loop.load %out_tiles[(worker * {rows} + i) * {width} + j]
      %y = loop.apply tanh(%sum) : f32
      loop.store %y to %out[({index}) * {width} + j]
      loop.yield
    }}
    loop.yield
  }}
  loop.yield
}}"""
