"""How fast smelt-opt starts, and how its time and memory grow with the size of a program.

Times are the CPU time of the whole process, the least of several runs. The exit status is 1 if a
figure misses its target.
"""

import argparse
import compileall
import os
import subprocess
import sys
import sysconfig
import tempfile
from importlib import import_module
from pathlib import Path

SMELT_OPT = Path(sysconfig.get_path("scripts"), "smelt-opt")
PIPELINES = {
    "parse and print": [],
    "canonicalize, cse": ["--canonicalize", "--cse"],
    "backend pipeline": ["--torch-function-to-torch-backend-pipeline"],
}
START_TARGET = 2.5
GROWTH_TARGET = 12


def program(op_count):
    """A function of `op_count` ops that gives folding, refinement and decomposition work to do."""
    known, unknown = "!torch.vtensor<[?,8],f32>", "!torch.vtensor"
    lines = [
        f"func.func @main(%x: {known}) -> {unknown} {{",
        f"%y0 = torch.tensor_static_info_cast %x : {known} to {unknown}",
    ]
    blocks = (op_count - 2) // 5
    for i in range(blocks):
        lines += [
            f"%one{i} = torch.constant.int 1",
            f"%alpha{i} = torch.aten.add.int %one{i}, %one{i} : !torch.int, !torch.int"
            " -> !torch.int",
            f"%a{i} = torch.aten.add.Tensor %y{i}, %x, %alpha{i} : {unknown}, {known}, !torch.int"
            f" -> {unknown}",
            f"%b{i} = torch.aten.relu %a{i} : {unknown} -> {unknown}",
            f"%y{i + 1} = torch.aten.tanh %b{i} : {unknown} -> {unknown}",
        ]
    return "\n".join([*lines, f"return %y{blocks} : {unknown}", "}\n"])


def measure(command, runs):
    """The least CPU seconds and peak megabytes of the command."""
    usages = []
    for _ in range(runs):
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"failed: {command}")
        usages.append(usage)
    per_megabyte = 2**20 if sys.platform == "darwin" else 2**10
    seconds = min(usage.ru_utime + usage.ru_stime for usage in usages)
    return seconds, min(usage.ru_maxrss for usage in usages) / per_megabyte


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    # An installed package has bytecode, as xDSL does. A checkout may not.
    for package in ("", ".dialects", ".passes", ".tools"):
        compileall.compile_dir(import_module(f"torchsmelt{package}").__path__[0], quiet=1)
    met = []
    with tempfile.TemporaryDirectory() as folder:
        tiny, small, large = files = [Path(folder, f"{name}.mlir") for name in "abc"]
        for file, op_count in zip(files, (8, 10_000, 100_000), strict=True):
            file.write_text(program(op_count))

        baseline, _ = measure([sys.executable, "-c", "import xdsl.parser"], 3 * runs)
        print(f"Importing xDSL's parser takes {baseline:.2f} s. A file of ten lines:")
        for name, flags in PIPELINES.items():
            seconds, _ = measure([SMELT_OPT, tiny, *flags], 3 * runs)
            met.append(seconds < START_TARGET * baseline)
            print(f"  {name:20}{seconds:6.2f} s {seconds / baseline:5.1f}x")

        print("From 10,000 to 100,000 ops:")
        for name, flags in PIPELINES.items():
            before, after = (measure([SMELT_OPT, file, *flags], runs) for file in (small, large))
            time, memory = after[0] / before[0], after[1] / before[1]
            met.append(max(time, memory) <= GROWTH_TARGET)
            print(
                f"  {name:20}{before[0]:6.2f} ->{after[0]:6.2f} s {time:5.1f}x"
                f"{before[1]:7.0f} ->{after[1]:5.0f} MB {memory:5.1f}x"
            )
    print(f"Targets: under {START_TARGET}x to start, at most {GROWTH_TARGET}x to grow.")
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
