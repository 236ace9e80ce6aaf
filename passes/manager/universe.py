"""Our dialects and passes for stock `xdsl-opt`, which finds them through an entry point."""

from functools import partial

from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.universe import XDSL_UNIVERSE, Universe
from xdsl.utils.arg_spec import ArgSpec

from torchsmelt.passes.manager.registry import PASSES, load_pass

_DIALECTS = ("torch", "torch_c", "tm_tensor", "kernel", "loop", "memory")


def _load_dialect(name: str) -> Dialect:
    from torchsmelt.dialects.text import new_context
    from torchsmelt.dialects.torch.ops import torch_dialect

    return torch_dialect() if name == "torch" else new_context().get_dialect(name)


def _load_pass(name: str) -> type[ModulePass]:
    """The pass, made to read its options as smelt-opt does, under whatever name xDSL has it."""
    from torchsmelt.passes.manager.pipeline_text import build_pass, option_text
    from torchsmelt.passes.manager.plugin import Plugin

    def from_spec(spec: ArgSpec) -> ModulePass:
        options = (f"{key}={option_text(values)}" for key, values in spec.parameters.items())
        return build_pass(name, " ".join(options), Plugin())

    return type(name, (load_pass(name),), {"from_spec": staticmethod(from_spec)})


def _exported_name(name: str) -> str:
    """xdsl-opt refuses to start if two passes share a name."""
    return f"smelt-{name}" if name in XDSL_UNIVERSE.all_passes else name


UNIVERSE = Universe(
    all_dialects={name: partial(_load_dialect, name) for name in _DIALECTS},
    all_passes={_exported_name(name): partial(_load_pass, name) for name in PASSES},
)
