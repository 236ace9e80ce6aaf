"""Buffers whose sizes depend on data are kept from call to call, for as long as they are needed."""

import ctypes

import numpy as np
import pytest
import torch

import torchsmelt


class SortedPositives(torch.nn.Module):
    def forward(self, x):
        chosen = x[x > 0]
        return chosen.cumsum(0).flip(0).cumsum(0)


def spare_addresses(program):
    (workspace,) = program._runner._idle
    address, found = workspace.spares.older, set()
    while address:
        found.add(address)
        address = ctypes.c_int64.from_address(address).value
    return found


@pytest.mark.parametrize("pre_alloc", [True, False])
def test_large_blocks_are_reused_and_then_given_back(pre_alloc):
    exported = torch.export.export(SortedPositives(), (torch.ones(100_000, dtype=torch.int64),))
    program = torchsmelt.compile(exported, pre_alloc=pre_alloc, backend="vector")
    results = []
    for count in (90_000, 100_000, 80_000):
        x = (np.arange(100_000) < count).astype(np.int64)
        results.append((program(x), np.arange(count, 0, -1).cumsum()))
        assert bool(spare_addresses(program)) == pre_alloc
        assert len(spare_addresses(program)) <= 4
    for result, expected in results:
        np.testing.assert_array_equal(result, expected)
    program(np.zeros(100_000, np.int64))
    assert not spare_addresses(program)
