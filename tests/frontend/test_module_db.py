"""A seeded slice of PyTorch's own database of modules, through torch.compile."""

import random

import pytest
import torch
from compiling import SEED, judge_all, seeded_slice
from torch.testing._internal.common_modules import module_db

ENTRIES = 8


def cases(config, training):
    choose = random.Random(f"{SEED} {training}")
    for info in seeded_slice(config, module_db, ENTRIES, choose):
        torch.manual_seed(SEED)
        given = info.module_inputs_func(info, "cpu", torch.float32, False, training)
        given = [each for each in given if each.forward_input]
        for each in choose.sample(given, min(len(given), 3 if config.getoption("--whole") else 1)):
            built, called = each.constructor_input, each.forward_input
            module = info.module_cls(*built.args, **built.kwargs).train(training)
            if info.is_lazy:
                module(*called.args, **called.kwargs)
            yield f"{info.name} {each.desc}", module, called.args, called.kwargs, training


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("training", [True, False], ids=["training", "evaluation"])
def test_a_module_follows_eager(pytestconfig, training):
    with torch._dynamo.config.patch(allow_rnn=True):
        judge_all(cases(pytestconfig, training), least_share_compiled=0.75)
