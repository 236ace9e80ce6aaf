"""From LLVM IR to object code, through numba's LLVM."""

import ctypes
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numba

from torchsmelt.backend.vector.builder import WIDE_VECTORS
from torchsmelt.backend.vector.cpu import Cpu
from torchsmelt.backend.vector.running.frame import ENTRY
from torchsmelt.runtime.library import compiler_lock, host_processor, load_object

# A processor's name implies features that only LLVM knows, so we look at what it emits.
_PROBE = f"""
define <16 x float> @probe(<16 x half> %x) {WIDE_VECTORS} {{
  %wide = fpext <16 x half> %x to <16 x float>
  ret <16 x float> %wide
}}
define <16 x bfloat> @narrow(<16 x float> %x) {WIDE_VECTORS} {{
  %narrow = fptrunc <16 x float> %x to <16 x bfloat>
  ret <16 x bfloat> %narrow
}}
define float @fused(float %x, float %y, float %z) {{
  %sum = call float @llvm.fma(float %x, float %y, float %z)
  ret float %sum
}}
define <64 x i8> @bytes(<64 x i8> %x, <64 x i8> %y) {WIDE_VECTORS} {{
  %sum = call <64 x i8> @llvm.uadd.sat(<64 x i8> %x, <64 x i8> %y)
  ret <64 x i8> %sum
}}
define i32 @dot(<16 x i8> %x, <16 x i8> %y, <16 x i8> %z) {{
  %unsigned = zext <16 x i8> %x to <16 x i32>
  %signed = sext <16 x i8> %y to <16 x i32>
  %right = sext <16 x i8> %z to <16 x i32>
  %x86 = mul <16 x i32> %unsigned, %right
  %arm = mul <16 x i32> %signed, %right
  %first = call i32 @llvm.vector.reduce.add(<16 x i32> %x86)
  %second = call i32 @llvm.vector.reduce.add(<16 x i32> %arm)
  %both = mul i32 %first, %second
  ret i32 %both
}}
"""
_SIGNS = {
    "avx512-bf16": ("zmm", "vpdpbusd", "vcvtneps2bf16"),
    "avx512-vnni": ("zmm", "vpdpbusd"),
    "avx512": ("zmm",),
    "avx2-vnni": ("vpdpbusd",),
    "avx2": ("retq",),
    "neon-bf16": ("sdot", "bfcvtn"),
    "neon-sdot": ("sdot",),
    "neon": (),
}
"""The target is the first whose words are all in the assembly of the probe."""
_WIDTHS = {"zmm": (256, 512), "ymm": (256,)}
_SKIPPED_STEPS = (
    # It would keep an epilogue's constants in the registers that a tile's accumulators need.
    "disable-machine-licm",
    # These take a third of the time, and gain nothing on code that is hoisted already.
    "disable-lsr",
    "disable-post-ra",
)
# The linker reserves no room for its table of C functions, but it reserves whole pages.
_WRITABLE_PAGE = "@writable = global i8 0\n"


@cache
def describe(triple: str, name: str, features: str = "") -> Cpu:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    text = assembly(_PROBE, Cpu(triple, name, features, "", False))
    target = next(name for name, words in _SIGNS.items() if all(word in text for word in words))
    widths = next((x for word, x in _WIDTHS.items() if re.search(f"vpaddusb.*{word}", text)), ())
    converts, fuses = ("__extendhfsf2" not in text, "fmaf" not in text)
    return Cpu(triple, name, features, target, converts, widths, fuses)


@cache
def host() -> Cpu:
    """The processor that numba compiles for, which NUMBA_CPU_NAME and _FEATURES may narrow."""
    return describe(*host_processor())


def host_target() -> str:
    return host().target


def fingerprint() -> str:
    """All that object code depends on besides its LLVM IR."""
    return f"{host()} numba {numba.__version__} LLVM {llvm.llvm_version_info}"


def object_code(text: str, cpu: Cpu | None = None) -> bytes:
    with _prepared(text, cpu or host()) as (machine, module):
        return bytes(machine.emit_object(module))


def assembly(text: str, cpu: Cpu | None = None) -> str:
    with _prepared(text, cpu or host()) as (machine, module):
        return str(machine.emit_assembly(module))


def load(code: bytes) -> Callable[[int], None]:
    """The entry point of a translated program. It takes a frame's address and releases the GIL."""
    library, address = load_object(code, ENTRY)
    entry: Any = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)
    entry.library = library
    return entry  # type: ignore[no-any-return]


@contextmanager
def _prepared(text: str, cpu: Cpu) -> Iterator[tuple[Any, Any]]:
    """A target machine and a module. No pass runs on it: the builder writes the final form."""
    machine = _target_machine(cpu)
    header = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    with (
        compiler_lock,
        llvm.create_context() as context,
        llvm.parse_assembly(header + _WRITABLE_PAGE + text, context) as module,
    ):
        module.verify()
        # LLVM's options belong to the process, so numba must get them back as it left them.
        try:
            _set_options(_SKIPPED_STEPS, True)
            yield machine, module
        finally:
            _set_options(_SKIPPED_STEPS, False)


def _set_options(names: Iterable[str], value: bool) -> None:
    for name in names:
        llvm.set_option("torchsmelt", f"-{name}={value:d}")


@cache
def _target_machine(cpu: Cpu) -> Any:
    # numba's own machine has the large code model, which spends a register on every constant.
    return llvm.Target.from_triple(cpu.triple).create_target_machine(
        cpu.name, cpu.features, opt=2, reloc="pic", codemodel="small"
    )
