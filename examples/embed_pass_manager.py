"""Run passes from Python: a pipeline of text and pass objects, with hooks and statistics."""

from pathlib import Path

from xdsl.transforms.dead_code_elimination import DeadCodeElimination

import torchsmelt


class CountOps(torchsmelt.Hooks):
    def after_pass(self, module_pass, module, record):
        if record.changed:
            print(f"{module_pass.name} leaves {len(list(module.walk()))} ops")


module = torchsmelt.parse_file(Path(__file__).with_name("mlp.mlir"))
manager = torchsmelt.PassManager(
    [
        "torch-function-to-torch-backend-pipeline{backend-legal-ops=aten.linear}",
        DeadCodeElimination(),
    ],
    hooks=[CountOps()],
    track_changes=True,
)
statistics = manager.run(module)

for record in statistics.walk():
    if record.rounds:
        print(f"{record.name}: rounds: {len(record.rounds)}, {record.seconds * 1000:.1f} ms")

text = torchsmelt.to_text(module)
assert "torch.aten.linear" in text
assert "torch.aten.softmax" not in text
