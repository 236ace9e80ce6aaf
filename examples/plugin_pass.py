"""Add a pass with an option. Run this file, or load it:

smelt-opt examples/mlp.mlir --load-plugin examples/plugin_pass.py --forbid-ops=names=aten.relu
"""

from dataclasses import dataclass
from pathlib import Path

from xdsl.passes import ModulePass

import torchsmelt
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.torch import op_name

plugin = torchsmelt.Plugin()


@plugin.add_pass
@dataclass(frozen=True)
class ForbidOps(ModulePass):
    """Refuse a program that uses certain ops."""

    name = "forbid-ops"

    names: tuple[str, ...] = ()
    """The ops to refuse, such as aten.relu."""

    def apply(self, ctx, module):
        for op in module.walk():
            if op_name(op) in self.names:
                raise error_at(op, "this op is forbidden")


if __name__ == "__main__":
    manager = torchsmelt.PassManager("forbid-ops{names=aten.relu}", plugins=[plugin])
    try:
        manager.run(torchsmelt.parse_file(Path(__file__).with_name("mlp.mlir")))
    except torchsmelt.CompileError as error:
        print(error)
    else:
        raise SystemExit("the program has a relu, so it should have been refused")
