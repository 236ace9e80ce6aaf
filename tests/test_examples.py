"""Each example runs as a script, from another folder. The examples check their own results."""

import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
OTHER_TESTS = "".join(path.read_text(encoding="utf-8") for path in TESTS.glob("*/test_*.py"))
# An example that is slow at its full size has a test of its own, which names it.
EXAMPLES = [
    path
    for path in sorted((TESTS.parent / "examples").glob("*.py"))
    if path.stem not in OTHER_TESTS
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_example_runs(example, tmp_path):
    subprocess.run([sys.executable, example], cwd=tmp_path, check=True)
