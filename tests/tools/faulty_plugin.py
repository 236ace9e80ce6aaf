"""Passes that go wrong in each of the ways that the tools must cope with."""

import os
import signal
import sys
import time
from dataclasses import dataclass

from xdsl.passes import ModulePass

import torchsmelt
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.torch import op_name

plugin = torchsmelt.Plugin()


def module_pass(function):
    members = {
        "name": function.__name__.replace("_", "-"),
        "apply": lambda self, ctx, module: function(module),
    }
    plugin.add_pass(dataclass(frozen=True)(type(function.__name__, (ModulePass,), members)))


def ops_named(module, prefix):
    return [op for op in module.walk() if op_name(op).startswith(prefix)]


@module_pass
def crash(module):
    raise ZeroDivisionError("a bug")


@module_pass
def refuse(module):
    raise error_at(ops_named(module, "aten.")[0], "refused")


@module_pass
def drop_return(module):
    for op in ops_named(module, "func.return"):
        op.parent.erase_op(op)


@module_pass
def swap_subtraction(module):
    for op in ops_named(module, "aten.sub."):
        op.operands = [op.operands[1], op.operands[0], *op.operands[2:]]


@module_pass
def drop_copy(module):
    for op in ops_named(module, "overwrite."):
        op.parent.erase_op(op)


@module_pass
def interrupt(module):
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(60)


@module_pass
def wait_for_input(module):
    sys.stdin.readline()


@plugin.rewrite("aten.erfinv")
def crash_on_erfinv(op, rewriter):
    raise ZeroDivisionError("a bug")


@plugin.rewrite("aten.expm1")
def forget_the_one(op, rewriter):
    return [rewriter.emit("aten.exp", op.operands[0], to=op.results[0].type)]


@module_pass
def swap_results(module):
    for op in ops_named(module, "func.return"):
        op.operands = list(op.operands)[::-1]


@module_pass
def swap_launch_inputs(module):
    for op in ops_named(module, "loop.launch"):
        op.operands = [*op.inputs[::-1], *op.outputs]


@module_pass
def overlap_arena(module):
    for op in ops_named(module, "memory.view"):
        op.properties.pop("offset", None)
