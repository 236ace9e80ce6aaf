"""Count the programs that torch-mlir's back ends lower from our torch dialect, and from its own.

Reads the folder that `opinfo_samples.py` writes. Prints each program that a back end lowers after
torch-mlir's export pipeline but not after ours, with the back end's complaint.
"""

import argparse
import multiprocessing
import os
import sys
from collections import Counter
from pathlib import Path

from torch_mlir import ir, passmanager
from torch_mlir.dialects import torch as torch_dialect

import torchsmelt

EXPORT_PIPELINE = "torchdynamo-export-to-torch-backend-pipeline"
BACK_ENDS = {
    name: f"torch-backend-to-{name}-backend-pipeline"
    for name in ("tosa", "stablehlo", "linalg-on-tensors")
}
MOST_SECONDS = 60

CONTEXT = ir.Context()
CONTEXT.enable_multithreading(False)
torch_dialect.register_dialect(CONTEXT)
CONTEXT.load_all_available_dialects()  # Once, and not in each child.


def complaint(text: str, *pipelines: str) -> str:
    """Why torch-mlir fails, or "" if it does not. In a process of its own, since it may abort."""
    reader, writer = multiprocessing.Pipe(duplex=False)

    def lower() -> None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
        try:
            manager = passmanager.PassManager.parse(
                f"builtin.module({','.join(pipelines)})", CONTEXT
            )
            manager.run(ir.Module.parse(text, CONTEXT).operation)
        except ir.MLIRError as error:
            writer.send(error.error_diagnostics[0].message[:200])
        else:
            writer.send("")

    child = multiprocessing.get_context("fork").Process(target=lower)
    child.start()
    child.join(MOST_SECONDS)
    child.kill()
    return str(reader.recv()) if reader.poll() else "it aborts or hangs"


def our_complaints(path: Path, pipeline: str) -> dict[str, str]:
    try:
        module = torchsmelt.parse_file(path)
        torchsmelt.PassManager(pipeline).run(module)
    except torchsmelt.CompileError as error:
        return dict.fromkeys(BACK_ENDS, f"we refuse it: {error}".splitlines()[0])
    text = torchsmelt.to_text(module)
    return {name: complaint(text, back_end) for name, back_end in BACK_ENDS.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these programs")
    parser.add_argument("--pipeline", default=EXPORT_PIPELINE, help="ours")
    parser.add_argument(
        "--importer", choices=("torch-mlir", "torchsmelt"), default="torch-mlir", help="for ours"
    )
    options = parser.parse_intermixed_args()
    counts = {name: Counter[str]() for name in BACK_ENDS}
    paths = sorted((options.folder / "torch-mlir").glob("*.mlir"))
    paths = [path for path in paths if path.stem in (options.names or [path.stem])]
    for path in paths:
        ours = our_complaints(options.folder / options.importer / path.name, options.pipeline)
        for name, back_end in BACK_ENDS.items():
            is_theirs = not complaint(path.read_text(), EXPORT_PIPELINE, back_end)
            is_lost = is_theirs and bool(ours[name])
            counts[name].update(theirs=int(is_theirs), ours=int(not ours[name]), lost=int(is_lost))
            if is_lost:
                print(f"{path.stem}: {name}: {ours[name]}", flush=True)
    for name, tally in counts.items():
        print(f"{name}, of {len(paths)}:", dict(tally))


if __name__ == "__main__":
    main()
