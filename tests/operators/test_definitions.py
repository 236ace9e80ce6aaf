"""How a definition gets its operands, and who is blamed when it raises."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pytest

import torchsmelt
from torchsmelt.dialects.semantics import Size, Tensor
from torchsmelt.dialects.semantics.primitive_record import PRIMITIVES, primitive

if TYPE_CHECKING:
    from collections.abc import Sequence

    import torch

    from torchsmelt.dialects import semantics
    from torchsmelt.dialects.semantics import DType

Length = Size
plugin = torchsmelt.Plugin()


@plugin.operator("acme.aliased")
def aliased(x: Tensor, length: Length | None, code: object) -> Tensor:
    return x + length


@plugin.operator("acme.unimported")
def unimported(x: torch.Tensor, length: semantics.Size, dtype: DType | Sequence[DType]):
    return (x + length + 0.5).to(dtype).to(x.dtype)


@plugin.operator("acme.faulty")
def faulty(x: Tensor, length: Size, code: int) -> Tensor:
    return x.no_such_method()


@plugin.operator("acme.mistyped")
def mistyped(x: Tensor, length: Size, other: Tensor) -> Tensor:
    return x.reshape(other.shape)


@plugin.operator("acme.needy")
def needy(x: Tensor, length: Size, code: int, more: int) -> Tensor:
    return x


def compiled(name):
    kind = "!torch.vtensor<[?],f32>"
    module = torchsmelt.parse(f"""func.func @main(%x: {kind}) -> {kind} {{
      %length = torch.aten.numel %x : {kind} -> !torch.int
      %int64 = torch.constant.int 4
      %y = torch.operator "{name}"(%x, %length, %int64) : ({kind}, !torch.int, !torch.int) -> {kind}
      return %y : {kind}
    }}""")
    return torchsmelt.compile(module, plugins=[plugin], cache_dir=False)


@pytest.mark.parametrize("name", ["acme.aliased", "acme.unimported"])
def test_hints_are_read_as_types(name):
    assert compiled(name)(np.float32([1, 2])).tolist() == [3, 4]


def test_a_python_error_is_a_bug_with_its_file_and_line():
    line = faulty.__code__.co_firstlineno + 2
    place = rf"acme\.faulty at .*:4:\d+: .* bug at .*test_definitions\.py:{line}: AttributeError"
    with pytest.raises(torchsmelt.InternalError, match=place) as raised:
        compiled("acme.faulty")
    assert isinstance(raised.value.__cause__, AttributeError)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("acme.mistyped", "`other` must be Tensor, got int"), ("acme.needy", "missing .* 'more'")],
)
def test_operands_that_do_not_fit_are_refused(name, cause):
    with pytest.raises(torchsmelt.CompileError, match=cause):
        compiled(name)


def test_a_primitive_without_a_kernel_stops_the_lowering_from_loading():
    from torchsmelt.passes.kernel.building.from_torch import require_kernels

    require_kernels()

    @primitive(np.negative, "aten.neg")
    def unfinished(x):
        return x

    try:
        with pytest.raises(ImportError, match="unfinished"):
            require_kernels()
    finally:
        PRIMITIVES.remove(unfinished)
