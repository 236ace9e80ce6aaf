"""From a host function of the loop IR, with the kernels it launches, to one LLVM module."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from torchsmelt.backend.calls import CallSite
from torchsmelt.backend.description import Generated, failure_of
from torchsmelt.backend.vector import machine
from torchsmelt.backend.vector.builder import LlvmBuilder
from torchsmelt.backend.vector.cpu import Cpu
from torchsmelt.backend.vector.host import Host
from torchsmelt.backend.vector.running.frame import ENTRY, Interface
from torchsmelt.backend.vector.running.runner import MachineCode
from torchsmelt.backend.vector.unit import FailureSite, Unit
from torchsmelt.dialects import loop, memory
from torchsmelt.dialects.loop.verifier import argument_symbols, verify_program


@dataclass(frozen=True)
class Translation:
    """The frame counts constants, timers and errors by their positions in these lists."""

    llvm: str
    interface: Interface
    constants: list[memory.ConstantOp]
    launches: list[loop.InvokingOp]
    failures: list[FailureSite]
    calls: list[loop.LoopCallOp]


def translate(module: ModuleOp, function: FuncOp, cpu: Cpu | None = None) -> Translation:
    kernels = verify_program(module, function)
    unit, body = Unit(LlvmBuilder(cpu or machine.host())), function.body.block
    symbols = argument_symbols(function)
    # The entry point does little but call kernels, so time spent on optimising it would be lost.
    with unit.builder.function(ENTRY, ["ptr"], "void", attributes="optnone") as (frame,):
        host = Host(unit, frame, function, kernels)
        host.emit_function(body, symbols)
    assert body.last_op
    types = map(memory.buffer_type, body.last_op.operands)
    results = tuple((type.dtype.name, len(type.shape)) for type in types)
    interface = Interface(len(body.args), symbols, results, unit.workers)
    text, failures = str(unit.builder), list(unit.failures)
    return Translation(text, interface, host.constants, host.launches, failures, host.calls)


def generate(module: ModuleOp, function: FuncOp) -> Generated:
    translation = translate(module, function)
    llvm, interface = translation.llvm, translation.interface
    failures = tuple(failure_of(failure.op, failure.message) for failure in translation.failures)
    calls = tuple(map(CallSite.of, translation.calls))
    constants = [constant.array for constant in translation.constants]
    return Generated(
        llvm, constants, lambda: MachineCode(machine.object_code(llvm), interface, failures, calls)
    )
