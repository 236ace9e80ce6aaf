import pytest

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic, SourceName, file_location
from torchsmelt.tools.opt.expectations import check_expectations


def at(line, message="the rank is 3", *notes):
    return Diagnostic(message, file_location("f.mlir", line, 1), notes)


def complaints(text, diagnostics, first_line=1, **options):
    source = SourceName("f.mlir")
    source.text, source.first_line = text, first_line
    try:
        check_expectations(source, diagnostics, **options)
    except CompileError as error:
        return [(d.position.line, d.message) for d in error.diagnostics]
    return []


@pytest.mark.parametrize(
    ("text", "diagnostics"),
    [
        ("op", []),
        ("op // expected-error {{rank is}}", [at(1)]),
        ("// expected-error@+2{{rank}}\n\nop", [at(3)]),
        ("op\n// expected-error @-1 {{rank}}", [at(1)]),
        (
            "// expected-error @below {{a}}\n// expected-error @below {{b}}\nop",
            [at(3, "b"), at(3, "a")],
        ),
        ("op\n// expected-error @above {{a}}\n// expected-error @above {{a}}", [at(1), at(1)]),
        ("op // expected-error-re {{rank (is) {{[0-9]+}}}}", [at(1, "rank (is) 12")]),
        ("// expected-error @unknown {{lost}}", [Diagnostic("lost")]),
        (
            "a // expected-error {{rank}}\nb // expected-note {{here}}",
            [at(1, "rank", at(2, "here"))],
        ),
        ("op // expected-error {{rank}}", [at(1, "rank", "advice")]),
        (
            "op // expected-error {{rank}}\n// expected-note @-1 {{advice}}",
            [at(1, "rank", "advice")],
        ),
    ],
)
def test_met_expectations(text, diagnostics):
    assert complaints(text, diagnostics) == []


UNEXPECTED = "unexpected error: the rank is 3"


@pytest.mark.parametrize(
    ("text", "diagnostics", "expected"),
    [
        ("op", [at(1)], [UNEXPECTED]),
        ("op // expected-error {{rank}}", [], ['expected error "rank" was not produced']),
        ("op // expected-error {{r.nk}}", [at(1)], [UNEXPECTED, 'expected error "r.nk" was']),
        ("op // expected-error @+1 {{rank}}", [at(1)], [UNEXPECTED, "expected error"]),
        ("op // expected-warning {{rank}}", [at(1)], [UNEXPECTED, "expected warning"]),
        ("op // expected-error {{a}}", [at(1, "a", at(1, "here"))], ["unexpected note: here"]),
        ("op // expected-error-re {{{{(}}}}", [], ["invalid regex"]),
    ],
)
def test_broken_expectations(text, diagnostics, expected):
    for (line, message), start in zip(complaints(text, diagnostics), expected, strict=True):
        assert line == 1
        assert message.startswith(start)


def test_lines_count_from_the_start_of_the_whole_file():
    assert complaints("\nop // expected-error {{rank}}", [at(11)], first_line=10) == []


def test_only_expected_lets_other_diagnostics_pass():
    assert complaints("op", [at(1)], only_expected=True) == []
