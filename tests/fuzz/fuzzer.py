"""Feed mutated lit files, damaged bytecode and random calls to the parser, printer and passes.

Any outcome but a module that reads back, or a CompileError, is a finding. For a long run:

    python tests/fuzz/fuzzer.py --count 100000
"""

import argparse
import io
import random
import re
import resource
import shlex
import signal
import sys
import traceback
from collections import Counter
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mutations import damaged, mutated
from random_calls import random_function
from xdsl.dialects.builtin import UnknownLoc

from torchsmelt.dialects.diagnostics import CompileError
from torchsmelt.dialects.text import parse, parse_contents, to_text, verify, write_bytecode
from torchsmelt.passes.manager.pass_manager import PassManager
from torchsmelt.passes.manager.registry import PASSES

LIT = Path(__file__).parents[1] / "lit"
CPU_SECONDS = 10
MEMORY_BYTES = 4 << 30
WHOLE_PIPELINE = (
    "torchscript-module-to-torch-backend-pipeline",
    "torch-backend-to-loops-pipeline",
    "memory-planning-pipeline",
)


class Case(NamedTuple):
    text: str | bytes
    passes: tuple[str, ...]


class Hang(BaseException):
    """Not an Exception, so that no handler in the compiler takes it for a refusal."""


def passes_named(run_line):
    flags = [word.lstrip("-").partition("=") for word in shlex.split(run_line.rstrip("\\"))]
    return tuple(f"{name}{{{options}}}" for name, _, options in flags if name in PASSES)


@cache
def corpus():
    """Each chunk of each lit file, and each function that stands alone, with the file's passes."""
    cases = []
    for path in sorted([*LIT.rglob("*.mlir"), *LIT.parent.glob("dialects/data/*.mlir")]):
        text = path.read_text(encoding="utf-8")
        commands = re.findall(r"RUN: smelt-opt ([^|\n]*)", text)
        runs = {passes_named(command) for command in commands if "plugin" not in command} or {()}
        for chunk in re.split(r"^// -----.*", text, flags=re.M):
            chunk = re.sub(r"^\s*//.*\n", "", chunk, flags=re.M)
            functions = re.split(r"(?<=^}\n)\s*(?=func\.func)", chunk, flags=re.M)
            alone = [function for function in functions if read(function)]
            for part in alone + [chunk] * (len(alone) < len(functions)):
                weight = 4 if read(part) else 1
                cases += [Case(part, passes) for passes in sorted(runs)] * weight
    return cases


def read(text):
    with suppress(CompileError):
        return parse(text) if isinstance(text, str) else parse_contents(text, "<bytecode>")


def bytecode(module):
    write_bytecode(module, stream := io.BytesIO())
    return stream.getvalue()


def make_case(seed):
    generator = random.Random(seed)
    if generator.random() < 0.3:
        return Case(random_function(generator), WHOLE_PIPELINE)
    text, passes = generator.choice(corpus())
    if generator.random() < 0.1 and (module := read(text)):
        text = to_text(module, generic=True, debuginfo=generator.random() < 0.3)
    if "!torch." in text:
        passes = generator.choice([passes, WHOLE_PIPELINE])
    if generator.random() < 0.2 and (module := read(text)):
        return Case(damaged(generator, bytecode(module)), passes)
    return Case(mutated(generator, text), passes)


def require_round_trip(module):
    text = to_text(module)
    try:
        verify(module)
        assert to_text(parse(text)) == text, "the text changes when it is read back"
        assert to_text(parse_contents(bytecode(module), ""), resources=False) == to_text(
            module, resources=False
        ), "the module changes in bytecode"
    except CompileError as error:
        raise AssertionError(f"invalid IR: {error.diagnostics[0].message}") from None


def unlocated(module):
    return [op.name for op in module.walk() if isinstance(op.location, UnknownLoc)]


def outcome(case):
    """How far the case got. A bug raises."""
    if (module := read(case.text)) is None:
        return "refused by the parser"
    require_round_trip(module)
    if case.passes:
        was_located = not unlocated(module) and "strip-debuginfo{}" not in case.passes
        try:
            PassManager(list(case.passes)).run(module)
        except CompileError as error:
            assert str(error)
            return "refused by a pass"
        require_round_trip(module)
        assert not (was_located and unlocated(module)), f"no location on {unlocated(module)[0]}"
    return "accepted"


@contextmanager
def time_cap():
    def interrupt(*_):
        raise Hang(f"still running after {CPU_SECONDS} CPU seconds")

    previous = signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


def fuzz(seeds):
    """Count the outcomes, and report the first case of each kind of finding."""
    outcomes, findings = Counter(), {}
    for seed in seeds:
        case = make_case(seed)
        try:
            with time_cap():
                outcomes[outcome(case)] += 1
        except (Exception, Hang) as error:
            outcomes["findings"] += 1
            cause = error.__cause__ or error
            frames = traceback.extract_tb(cause.__traceback__)
            detail = (
                re.sub(r"[\d(<].*", "", str(cause))[:60] if frames[-1].filename == __file__ else ""
            )
            findings.setdefault(
                (type(cause), *(frame.line for frame in frames[-3:]), detail),
                f"// seed {seed}, passes: {' '.join(case.passes)}\n{case.text}\n"
                + "".join(traceback.format_exception(cause, limit=-6, chain=False)),
            )
    return outcomes, list(findings.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=10_000)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    outcomes, findings = fuzz(range(options.start, options.start + options.count))
    sys.stdout.reconfigure(errors="backslashreplace")
    print(*findings, dict(outcomes), sep="\n// -----\n")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main())
