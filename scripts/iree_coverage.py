"""Count the entries of OpInfo that come out right through IREE, from our linalg and torch-mlir's.

Needs the extras `dev` and `peers`.
"""

import argparse
import multiprocessing
import os
import sys
from collections import Counter
from typing import Any

import numpy as np
import torch
from iree import compiler, runtime
from opinfo_samples import SampleCall, samples
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree
from torch_mlir import fx

import torchsmelt

PIPELINE = torchsmelt.PassManager(
    "torch-function-to-torch-backend-pipeline,torch-backend-to-linalg-on-tensors-backend-pipeline"
)
IREE_FLAGS = [
    "--iree-llvmcpu-target-cpu=host",
    "--iree-input-demote-f64-to-f32=false",
    "--iree-opt-level=O2",
]
EXIT_CODES = {"right": 0, "refused": 10, "wrong": 11}
MOST_SECONDS = 120


def our_linalg(exported: ExportedProgram) -> str:
    module = torchsmelt.import_model(exported)
    PIPELINE.run(module)
    return torchsmelt.to_text(module)


def their_linalg(exported: ExportedProgram) -> str:
    return str(fx.export_and_import(exported, output_type="linalg-on-tensors"))


TOOLS = {"torchsmelt": our_linalg, "torch-mlir": their_linalg}


def verdict(
    tool: str, exported: ExportedProgram, call: SampleCall, expected: list[torch.Tensor]
) -> str:
    try:
        text = TOOLS[tool](exported)
        binary = compiler.compile_str(text, target_backends=["llvm-cpu"], extra_args=IREE_FLAGS)
        main = runtime.load_vm_flatbuffer(binary, driver="local-sync").main
        returned = pytree.tree_leaves(main(*(x.numpy() for x in call.inputs())))
        results = [torch.from_numpy(np.array(x)) for x in returned]
    except Exception:
        return "refused"
    try:
        torch.testing.assert_close(results, expected, rtol=1e-4, atol=1e-4, equal_nan=True)
    except (AssertionError, TypeError):
        return "wrong"
    return "right"


def isolated_verdict(*arguments: Any) -> str:
    """In a process of its own, since either tool's output may crash IREE's runtime."""

    def judge() -> None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
        sys.exit(EXIT_CODES[verdict(*arguments)])

    child = multiprocessing.get_context("fork").Process(target=judge)
    child.start()
    child.join(MOST_SECONDS)
    child.kill()
    return next((name for name, code in EXIT_CODES.items() if code == child.exitcode), "crashed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="take every Nth entry")
    every = parser.parse_args().every
    counts = {tool: Counter[str]() for tool in TOOLS}
    for name, sample in samples(every):
        verdicts = {tool: isolated_verdict(tool, *sample) for tool in TOOLS}
        print(name, verdicts, flush=True)
        for tool, found in verdicts.items():
            counts[tool][found] += 1
    for tool, tally in counts.items():
        print(f"{tool}: {tally['right']} of {tally.total()} right", dict(tally))


if __name__ == "__main__":
    main()
