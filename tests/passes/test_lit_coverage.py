"""The lit tests mirror the source, and leave no pass out."""

import re
from pathlib import Path

import pytest

from torchsmelt.passes.manager.registry import PASSES

ROOT = Path(__file__).parents[2]
LIT = ROOT / "tests" / "lit"


@pytest.mark.parametrize("name", PASSES)
def test_a_lit_test_named_for_its_module_runs_each_pass(name):
    """`passes/a/b_c.py` is tested by `passes/a/b-c.mlir` and by any `passes/a/b-c-*.mlir`."""
    stem = PASSES[name].partition(":")[0].replace(".", "/").replace("_", "-")
    texts = [path.read_text(encoding="utf-8") for path in LIT.glob(f"passes/{stem}*.mlir")]
    run_line = re.compile(rf"^// RUN: .*--{name}(?![\w-])", re.MULTILINE)
    assert any(map(run_line.search, texts)), f"write tests/lit/passes/{stem}.mlir"


def test_lit_folders_are_those_of_the_source_and_file_names_have_hyphens():
    paths = [path.relative_to(LIT) for path in LIT.rglob("*.mlir")]
    assert [path for path in paths if not (ROOT / path.parent).is_dir()] == []
    assert [path for path in paths if not re.fullmatch(r"[a-z0-9-]+", path.stem)] == []
