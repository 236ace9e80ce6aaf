"""One seeded f32 sample of each entry of OpInfo, PyTorch's operator test database.

An entry counts if torch.export captures it and its results are dense and not random. As a script,
this writes each as torch-mlir and torchsmelt import it, for `hand_off_coverage.py` to read.
"""

import argparse
import random
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree
from torch_mlir import fx

import torchsmelt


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


Sample = tuple[ExportedProgram, SampleCall, list[torch.Tensor]]


def captured(info: Any, seed: int) -> Sample | None:
    torch.manual_seed(seed)
    try:
        samples = list(info.sample_inputs("cpu", torch.float32))
        call = SampleCall(info.op, random.Random(seed).choice(samples))
        expected, exported = call(*call.inputs()), torch.export.export(call, call.inputs())
    except Exception:
        return None
    tags = {tag for node in exported.graph.nodes for tag in getattr(node.target, "tags", ())}
    is_dense = all(x.layout == torch.strided for x in (*expected, *call.inputs()))
    is_judged = expected and is_dense and torch.Tag.nondeterministic_seeded not in tags
    return (exported, call, expected) if is_judged else None


def samples(every: int, seed: int = 0) -> Iterator[tuple[str, Sample]]:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)  # A forked child has no use of its parent's threads.
    fixed = (i for i in op_db if not i.has_nondeterministic_output and "empty" not in i.name)
    for info in [i for i in fixed if torch.float32 in i.supported_dtypes("cpu")][
        seed % every :: every
    ]:
        if sample := captured(info, seed):
            yield info.full_name, sample


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take every Nth entry")
    parser.add_argument("--seed", type=int, default=0, help="chooses the entries and samples")
    options = parser.parse_args()
    for importer in ("torch-mlir", "torchsmelt"):
        (options.folder / importer).mkdir(parents=True, exist_ok=True)
    for name, (exported, _, _) in samples(options.every, options.seed):
        with suppress(torchsmelt.CompileError):
            text = torchsmelt.to_text(torchsmelt.import_model(exported))
            (options.folder / "torchsmelt" / f"{name}.mlir").write_text(text)
        with suppress(Exception):
            text = str(fx.export_and_import(exported))
            (options.folder / "torch-mlir" / f"{name}.mlir").write_text(text)


if __name__ == "__main__":
    main()
