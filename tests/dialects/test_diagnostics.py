import pickle

import pytest
from xdsl.dialects.builtin import CallSiteLoc

from torchsmelt.dialects.diagnostics import (
    CompileError,
    Diagnostic,
    derived_location,
    error_at,
    file_location,
)
from torchsmelt.dialects.text import parse
from torchsmelt.dialects.torch import build

SOURCE = """func.func @f(%x: !torch.vtensor) {
  %y = torch.aten.relu %x : !torch.vtensor -> !torch.vtensor
  return
}"""


def relu():
    return list(parse(SOURCE, "model.mlir").walk())[2]


def test_a_diagnostic_gives_the_place_the_line_and_its_notes():
    assert str(error_at(relu(), "it is wrong", "try another")).splitlines() == [
        "model.mlir:2:8: error: torch.aten.relu: it is wrong",
        "  %y = torch.aten.relu %x : !torch.vtensor -> !torch.vtensor",
        "       ^~~~~~~~~~~~~~~",
        "note: try another",
    ]


def test_an_op_made_from_another_speaks_of_the_first():
    second = build("aten.clamp", location=derived_location(relu()))
    third = build("aten.maximum", location=derived_location(second))
    assert str(error_at(third, "no")).startswith("model.mlir:2:8: error: torch.aten.relu: no")


def test_only_python_files_are_quoted_from_disk(tmp_path):
    for name in ("model.py", "secret.txt"):
        (tmp_path / name).write_text("x = y\n")
    python, other = (file_location(str(tmp_path / n), 1, 5) for n in ("model.py", "secret.txt"))
    assert str(Diagnostic("no", CallSiteLoc(python, other))).endswith("x = y\n    ^")
    assert "x = y" not in str(Diagnostic("no", other))


def test_control_characters_do_not_reach_the_terminal():
    with pytest.raises(CompileError) as refusal:
        parse('"\\1B[2J.op"() : () -> () // \x1b[2J')
    assert "\x1b" not in str(refusal.value)


def test_an_error_crosses_to_another_process():
    error = error_at(relu(), "it is wrong")
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
