"""What was written against a release still runs, and what it stored still opens.

The files in `release-0.1` were written by that release. Never rewrite them.
"""

import dataclasses
import inspect
import pickle
from pathlib import Path

import public_surface
import pytest
import torch
from stored_programs import Tally, X, tally

import torchsmelt
from torchsmelt.options import Options
from torchsmelt.tools.run import main as smelt_run

FILES = Path(__file__).with_name("release-0.1")
FORMS = pytest.mark.parametrize("form", ["smelt", "pickle"])

NOISE = [0.2787010669708252, 0.7774296402931213, 0.9094806909561157, 0.4820021986961365]
"""What the release drew next, after it had pickled `noisy`."""


def opened(name, form):
    path = FILES / f"{name}.{form}"
    return torchsmelt.load(path) if form == "smelt" else pickle.loads(path.read_bytes())


def test_every_name_keyword_flag_and_pass_is_still_there():
    today = {*public_surface.names(), *public_surface.flags(), *public_surface.passes()}
    released = (FILES / "surface.txt").read_text().splitlines()
    assert [line for line in released if line not in today] == []


def test_every_option_is_a_keyword_and_a_flag():
    keywords = inspect.signature(torchsmelt.compile).parameters
    flags = {parameter.name for parameter in smelt_run.params}
    for option in dataclasses.fields(Options):
        assert option.name in flags
        assert keywords[option.name].default == (None if option.default == () else option.default)


@FORMS
@pytest.mark.parametrize("name", ["tally", "loops"])
def test_weights_and_state_are_whole(name, form, tmp_path):
    program, model = opened(name, form), Tally()
    first = tally(model)
    torch.testing.assert_close(tally(program), tally(model))
    program.save(tmp_path / "again.smelt")
    expected = tally(model)
    for again in (torchsmelt.load(tmp_path / "again.smelt"), pickle.loads(pickle.dumps(program))):
        torch.testing.assert_close(tally(again), expected)
    program.state.reset()
    torch.testing.assert_close(tally(program), first)


@FORMS
def test_options_are_whole(form):
    program, x = opened("options", form), X.clone()
    assert program(x) is x
    torch.testing.assert_close(x, X.tanh().exp())
    assert program._recipe.options == Options("squash", False, False, ((0, 0, None),), ((0, 0),))


def test_a_pickle_goes_on_with_its_random_numbers():
    fresh = opened("noisy", "smelt")
    fresh.seed(7)
    first, second = fresh(X * 0)[0], fresh(X * 0)[0]
    assert opened("noisy", "pickle")(X * 0)[0].tolist() == second.tolist() != first.tolist()
    assert second.tolist() == NOISE


@pytest.mark.parametrize("level", ["imported", "torch", "kernel", "loop"])
def test_text_of_every_level_runs(level):
    program, model = torchsmelt.compile(FILES / f"tally.{level}.mlir"), Tally()
    for _ in range(2):
        torch.testing.assert_close(tally(program), tally(model))
