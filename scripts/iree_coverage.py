"""Count the entries of OpInfo that come out right through IREE, from our linalg and torch-mlir's.

Each entry gives one seeded f32 sample. It counts if torch.export captures it and its results are
dense and not random. Needs the extras `dev` and `peers`.
"""

import argparse
import multiprocessing
import os
import random
import sys
import warnings
from collections import Counter
from typing import Any

import numpy as np
import torch
from iree import compiler, runtime
from torch.export import ExportedProgram
from torch.testing._internal.common_methods_invocations import op_db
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


class SampleCall(torch.nn.Module):
    """An op on one sample, as a function of the sample's tensors."""

    def __init__(self, op: Any, sample: Any) -> None:
        super().__init__()
        self.op = op
        self.leaves, self.layout = pytree.tree_flatten(
            ((sample.input, *sample.args), sample.kwargs)
        )

    def inputs(self) -> tuple[torch.Tensor, ...]:
        return tuple(leaf.detach().clone() for leaf in self.leaves if torch.is_tensor(leaf))

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        given = iter(tensors)
        filled = [next(given) if torch.is_tensor(leaf) else leaf for leaf in self.leaves]
        arguments, keywords = self.layout.unflatten(filled)
        return list(filter(torch.is_tensor, pytree.tree_leaves(self.op(*arguments, **keywords))))


def our_linalg(exported: ExportedProgram) -> str:
    module = torchsmelt.import_model(exported)
    PIPELINE.run(module)
    return torchsmelt.to_text(module)


def their_linalg(exported: ExportedProgram) -> str:
    return str(fx.export_and_import(exported, output_type="linalg-on-tensors"))


TOOLS = {"torchsmelt": our_linalg, "torch-mlir": their_linalg}


def captured(info: Any) -> tuple[ExportedProgram, SampleCall, list[torch.Tensor]] | None:
    torch.manual_seed(0)
    try:
        samples = list(info.sample_inputs("cpu", torch.float32))
        call = SampleCall(info.op, random.Random(0).choice(samples))
        expected, exported = call(*call.inputs()), torch.export.export(call, call.inputs())
    except Exception:
        return None
    tags = {tag for node in exported.graph.nodes for tag in getattr(node.target, "tags", ())}
    is_dense = all(x.layout == torch.strided for x in (*expected, *call.inputs()))
    is_judged = expected and is_dense and torch.Tag.nondeterministic_seeded not in tags
    return (exported, call, expected) if is_judged else None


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
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)  # A forked child has no use of its parent's threads.
    fixed = (i for i in op_db if not i.has_nondeterministic_output and "empty" not in i.name)
    counts = {tool: Counter[str]() for tool in TOOLS}
    for info in [i for i in fixed if torch.float32 in i.supported_dtypes("cpu")][::every]:
        if sample := captured(info):
            verdicts = {tool: isolated_verdict(tool, *sample) for tool in TOOLS}
            print(info.full_name, verdicts, flush=True)
            for tool, found in verdicts.items():
                counts[tool][found] += 1
    for tool, tally in counts.items():
        print(f"{tool}: {tally['right']} of {tally.total()} right", dict(tally))


if __name__ == "__main__":
    main()
