"""Compiling a module or a plain function through torch.export, and comparing it with eager."""

import torch
from torch.utils import _pytree as pytree

import torchsmelt


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments, **keywords):
        return self.function(*arguments, **keywords)


def copies(values):
    return pytree.tree_map_only(torch.Tensor, torch.clone, values)


def compiled(model, *inputs, keywords=None, dynamic=None, **options):
    if not isinstance(model, torch.nn.Module):
        model, dynamic = Function(model), dynamic and (dynamic,)
    with torch.no_grad():
        exported = torch.export.export(model, copies(inputs), keywords, dynamic_shapes=dynamic)
    return torchsmelt.compile(exported, cache_dir=False, **options)


def assert_same(results, expected):
    for result, wanted in zip(*map(pytree.tree_leaves, (results, expected)), strict=True):
        if isinstance(wanted, torch.Tensor):
            is_single = wanted.dtype is torch.float32
            tolerances = {"rtol": 1e-4, "atol": 1e-5} if is_single else {}
            torch.testing.assert_close(result, wanted, equal_nan=True, **tolerances)
        else:
            assert result == wanted


def check(model, *inputs):
    """The results match eager's, and so do the arguments after the call."""
    ours, theirs = copies(inputs), copies(inputs)
    with torch.no_grad():
        assert_same((compiled(model, *inputs)(*ours), ours), (model(*theirs), theirs))
