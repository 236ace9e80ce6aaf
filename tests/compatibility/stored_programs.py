"""The programs behind the stored files. Run with a release, this writes its files to a folder."""

import pickle
import subprocess
import sys
from pathlib import Path

import torch

import torchsmelt

X = torch.linspace(-2, 3, 24).reshape(6, 4)

TWO_FUNCTIONS = """
!rows = !torch.vtensor<[2,4],f32>
func.func @negate(%x: !rows) -> !rows {
  %y = torch.aten.neg %x : !rows -> !rows
  return %y : !rows
}
func.func @squash(%x: !torch.vtensor<[2,4],f32>) -> !torch.vtensor {
  %y = torch.aten.tanh %x : !rows -> !torch.vtensor
  %z = torch.aten.exp %y : !torch.vtensor -> !torch.vtensor
  return %z : !torch.vtensor
}
"""


class Tally(torch.nn.Module):
    """State, weights in two dtypes, a keyword, a dynamic size and nested results."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.arange(80.0).reshape(4, 20).cos())
        self.register_buffer("table", torch.arange(100).bfloat16())
        self.register_buffer("total", torch.ones(20))

    def forward(self, x, *, scale):
        scores = (x @ self.weight).softmax(-1) * scale
        self.total += scores.sum(0)
        return {"total": self.total * 1, "best": [self.table[scores.argmax(-1)]]}


class Noisy(torch.nn.Module):
    def forward(self, x):
        return x + torch.rand(4)


def tally(call):
    return call(X, scale=torch.tensor(2.0))


def write(folder):
    sizes = {"x": {0: torch.export.Dim("rows")}, "scale": None}
    exported = torch.export.export(Tally(), (X,), {"scale": X[0, 0] + 0}, dynamic_shapes=sizes)
    torch.export.save(exported, archive := folder / "tally.pt2")
    commands = [["smelt-import", archive.name, "-o", "tally.imported.mlir"]]
    for level in ("torch", "kernel", "loop"):
        output = f"tally.{level}.mlir"
        commands.append(["smelt-run", "tally.imported.mlir", "--emit", level, "-o", output])
    for tool, *arguments in commands:
        subprocess.run([Path(sys.executable).with_name(tool), *arguments], cwd=folder, check=True)
    archive.unlink()

    options = {"dimensions": {(0, 0): None}, "donate": {0: 0}, "fuse": False, "pre_alloc": False}
    loops = torchsmelt.parse((folder / "tally.loop.mlir").read_text())
    programs = {
        "tally": torchsmelt.compile(exported),
        "loops": torchsmelt.compile(loops, threads=1, cache_dir=False),
        "options": torchsmelt.compile(
            torchsmelt.parse(TWO_FUNCTIONS), function="squash", **options
        ),
        "noisy": torchsmelt.compile(torch.export.export(Noisy(), (X,))),
    }
    tally(programs["tally"])
    tally(programs["loops"])
    programs["noisy"].seed(7)
    programs["noisy"](X)
    for protocol, (name, program) in enumerate(programs.items(), 2):
        program.save(folder / f"{name}.smelt")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(program, protocol))
    print("the next noise is", programs["noisy"](X * 0)[0].tolist())


if __name__ == "__main__":
    write(Path(sys.argv[1]))
