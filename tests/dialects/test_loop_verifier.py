"""Faulty loop IR is refused, at its place, before LLVM sees it."""

import pytest

from torchsmelt.dialects.diagnostics import CompileError
from torchsmelt.dialects.text import parse

BUFFER = "!memory.buffer<[8], f32>"
VALUES = "%f = loop.constant 1.0 : f32 %n = loop.constant 1 : si64 %h = loop.constant 1.0 : f16"
CARRY = "(%c: f32 = %f) -> (f32) { loop.yield %c }"


def nest(*heads, body=""):
    return "".join(f"loop.for {head} {{ " for head in heads) + body + " loop.yield }" * len(heads)


def refusal(host="", kernel=""):
    text = f"""func.func @main(%a: {BUFFER}, %b: !memory.buffer<[s0], si64>) {{ {VALUES}
      {host}
      loop.launch @kernel(%a) into (%a)
      func.return
    }}
    func.func private @kernel(%x: {BUFFER}, %y: {BUFFER}) {{ {VALUES}
      {kernel}
      func.return
    }}"""
    with pytest.raises(CompileError) as raised:
        parse(text, filename="loops.mlir")
    return str(raised.value).splitlines()[0]


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("%r = loop.apply add(%f, %n) : f32", "add cannot take f32, si64"),
        ("%r = loop.apply add(%f) : f32", "add takes 2 operands, got 1"),
        ("%r = loop.apply lt(%f, %f) : f32", "lt gives i1, not f32"),
        ("%r = loop.apply exp(%n) : si64", "exp cannot take si64"),
        ("%r = loop.apply neg(%h) : f16", "neg cannot take f16"),
        ("%r = loop.apply where(%f, %f, %f) : f32", "where cannot take f32, f32, f32"),
        ("%r = loop.apply bitcast(%f) : si64", "whose width differs"),
        ("%r = loop.apply convert(%x) : f32", "expected a scalar"),
        ("%r = loop.constant 1 : i32", "expected a scalar"),
        ("loop.store %n to %y[0]", "expected a value of type f32, got si64"),
        ("%r = loop.load %x[0] + %f", "expected a value of type si64"),
        ("%r = loop.load %x[8]", "reaches element 8 of a buffer of 8"),
        (nest("i < 4", "j < 3", body="loop.store %f to %y[i * 2 + j]"), "reaches element 8"),
        (nest("i < 4", body="%r = loop.load %x[2 - i]"), "reaches element -1"),
        ('%r = loop.bounded %f < [2], "no"', "expected a value of type si64"),
        (f"%r = memory.alloc : {BUFFER}", "cannot stand in a kernel"),
        (nest("i < 2", "i < 2"), "the name i is taken already"),
        (nest("i < 2 vector 4", "j < 2 vector 4"), "vector loops cannot nest"),
        (nest("i < 2 vector 4", "j < i"), "depends on the vector or unrolled index i"),
        (nest("i < 2 vector 3"), "a power of two"),
        (nest("i < 2 vector 4 by 0"), "at least one copy"),
        (nest("i < s0 unrolled"), "needs a constant extent"),
        (nest("i < 100 unrolled", "j < 100 unrolled"), "repeated over 1024 times"),
        (nest("i < 2 parallel 0 as w"), "at least one worker"),
        (nest("i < 2 parallel 2 as w", "j < 2 parallel 2 as v"), "cannot nest"),
        (nest("i < 2 unrolled", "j < 2 parallel 2 as w"), "cannot hold one marked parallel"),
        (nest("i < 2 while"), "must carry its condition"),
        (f"%r = loop.for i < 2 parallel 2 as w {CARRY}", "cannot carry values"),
        (f"%r = loop.for i < 2 vector 4 {CARRY}", "must combine what it carries"),
        ("%r = loop.for i < 2 (%c: f32 = %f) -> (f32) { loop.yield %n }", "(f32), got (si64)"),
    ],
)
def test_faults_in_kernels(kernel, message):
    line = refusal(kernel=kernel)
    assert line.startswith("loops.mlir:7:")
    assert message in line


@pytest.mark.parametrize(
    ("host", "message"),
    [
        ('loop.check [s1], "no"', "the symbol s1 is not in scope"),
        ("%r = memory.alloc : !memory.buffer<[s1], f32>", "the symbol s1 is not in scope"),
        ("loop.let s0 = %n", "the name s0 is taken already"),
        (nest("i < 2", body="loop.let u0 = %n") + " %r = loop.index [u0]", "u0 is not in scope"),
        (nest("i < 2 vector 4"), "only a kernel can hold"),
        ("loop.if %n { loop.yield } else { loop.yield }", "expected a value of type i1"),
        ("loop.launch @other() into ()", "@other"),
        ("loop.launch @kernel(%a) into ()", "takes 2 buffers, got 1"),
        ("loop.launch @kernel(%a) into (%b)", "as buffer 1"),
        ("%v = memory.view %a shape [4] loop.launch @kernel(%a) into (%v)", "differ in length"),
        ("%v = memory.view %a shape [4] memory.copy %a to %v", "differ in length"),
    ],
)
def test_faults_in_hosts(host, message):
    line = refusal(host=host)
    assert line.startswith("loops.mlir:2:")
    assert message in line


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("%r = loop.index [s1]", "uses the symbol s1, which is not in scope"),
        ("loop.store %f to %x[0]", "stores to buffer 0, which is an input"),
    ],
)
def test_a_launch_must_suit_its_kernel(kernel, message):
    line = refusal(kernel=kernel)
    assert line.startswith("loops.mlir:3:")
    assert message in line
