"""Programs from PyTorch and from IR know the names of their arguments, results and dimensions."""

import numpy as np
import pytest
import torch

import torchsmelt


class Scaled(torch.nn.Module):
    def forward(self, batch, scale):
        return {"logits": batch["ids"] * scale, "rest": batch["ids"][1:]}


def test_an_exported_program_has_the_names_of_forward_and_its_dims():
    example = {"ids": torch.ones(3, 2)}, torch.ones(2)
    dynamic = {"ids": {0: torch.export.Dim("rows", min=3)}}, None
    program = torchsmelt.compile(torch.export.export(Scaled(), example, dynamic_shapes=dynamic))
    listed = {x.name: x.shape for x in (*program.arguments, *program.results)}
    assert listed == {
        "batch.ids": ("rows", 2),
        "scale": (2,),
        "logits": ("rows", 2),
        "rest": ("rows - 1", 2),
    }
    assert program(scale=example[1], batch=example[0])["rest"].shape == (2, 2)
    with pytest.raises(torchsmelt.ArgumentError, match=r"batch.ids: expected float32\[rows, 2\]"):
        program({"ids": torch.ones(3, 5)}, torch.ones(2))


def test_ir_has_the_names_of_its_values_and_marks():
    kind = "!torch.vtensor<[?],f32>"
    module = torchsmelt.parse(f"""
        func.func @main(%x_1: {kind}, %arg1: {kind}) -> ({kind} {{smelt.name = "y"}}) {{
          %y = torch.aten.neg %x_1 : {kind} -> {kind}
          return %y : {kind}
        }}""")
    program, ones = torchsmelt.compile(module), np.ones(2, np.float32)
    assert [x.name for x in (*program.arguments, *program.results)] == ["x_1", "arg1", "y"]
    assert program(arg1=ones * 2, x_1=ones).tolist() == [-1, -1]
    with pytest.raises(torchsmelt.ArgumentError, match="x_1 is given twice"):
        program(ones, x_1=ones)
