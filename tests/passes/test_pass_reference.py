import runpy
from pathlib import Path

import pytest

from torchsmelt.passes.manager.descriptions import describe
from torchsmelt.passes.manager.registry import PASSES, load_pass

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_has_its_name_and_explains_itself_and_its_options(name):
    described = describe(load_pass(name))
    assert described.name == name
    assert described.summary.endswith(".")
    assert [option.name for option in described.options if not option.text] == []


def test_the_manual_is_current():
    generator = runpy.run_path(ROOT / "scripts" / "generate_pass_reference.py")
    assert generator["PAGE"].read_text(encoding="utf-8") == generator["page"](), "run `make docs`"
