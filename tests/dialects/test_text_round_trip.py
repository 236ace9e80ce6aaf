from pathlib import Path

import pytest
from peer import needs_torch_mlir, printed_by_torch_mlir
from xdsl.dialects.builtin import StringAttr

from torchsmelt.dialects.diagnostics import CompileError
from torchsmelt.dialects.text import new_context, parse, to_text
from torchsmelt.dialects.torch import op_name

EVERY_FORM = (Path(__file__).parent / "data" / "every_form.mlir").read_text()
LOCATIONS = """\
func.func @f(%x: !torch.int loc("a.py":3:4)) {
  %0 = torch.aten.neg.int %x : !torch.int -> !torch.int loc("named")
  %1 = torch.aten.neg.int %x : !torch.int -> !torch.int loc(callsite("f"("a.py":1:1) at "b.py":2:2))
  %2 = torch.aten.neg.int %x : !torch.int -> !torch.int loc(fused<"why">["named", "a.py":9:1])
  %3 = torch.aten.neg.int %x : !torch.int -> !torch.int loc(#later)
  return loc(unknown)
}
#later = loc("a.py":3:4)
"""
BRANCHES = """\
func.func @f(%x: !torch.int) -> !torch.int {
  "other.branch"(%x)[^a, ^b] {kind = #other.attr<"x" 1>} : (!torch.int) -> ()
^a:
  %0 = "other.op"() ({}, {^bb0:}) : () -> !other.type<3>
  cf.br ^b
^b:
  return %x : !torch.int
}
"""
MODES = {
    "": {},
    "--mlir-print-op-generic": {"generic": True},
    "--mlir-print-debuginfo": {"debuginfo": True},
    "--mlir-print-debuginfo --mlir-print-local-scope": {"debuginfo": True, "local_scope": True},
    "--mlir-elide-elementsattrs-if-larger=2": {"elide_elements": 2},
    "--mlir-elide-resource-strings-if-larger=20": {"elide_resources": 20},
}


def attribute(text):
    """The attribute as we print it, after reading it from `text`."""
    printed = to_text(parse(f"module attributes {{a.b = {text}}} {{}}"))
    return printed.partition("a.b = ")[2].rpartition("} {")[0]


@pytest.mark.parametrize("options", [{}, {"generic": True}, {"debuginfo": True}])
def test_every_form_reads_back(options):
    assert to_text(parse(to_text(parse(EVERY_FORM), **options))) == EVERY_FORM


@needs_torch_mlir
@pytest.mark.parametrize("flag", MODES)
@pytest.mark.parametrize("text", [EVERY_FORM, LOCATIONS, BRANCHES, ""], ids=range(4))
def test_we_print_as_torch_mlir_does(text, flag):
    module = parse(text, "<stdin>", allow_unregistered=True)
    expected = printed_by_torch_mlir(text, "--allow-unregistered-dialect", *flag.split())
    assert to_text(module, **MODES[flag]).rstrip() == expected.rstrip()


def test_locations_survive_with_their_aliases_defined_last():
    text = to_text(parse(LOCATIONS), debuginfo=True)
    assert text.splitlines()[-1].startswith("#loc")
    assert to_text(parse(text), debuginfo=True) == text


@pytest.mark.parametrize("written", ['"f":3:4 to :9', '"f":3:4 to 5:1'])
def test_a_range_keeps_its_start(written):
    assert 'loc("f":3:4)' in to_text(parse(f"module {{}} loc({written})"), debuginfo=True)


def test_each_op_has_its_own_place_also_on_a_repeated_line():
    line = "  %{} = torch.aten.neg.int %{} : !torch.int -> !torch.int\n"
    text = "func.func @f(%x: !torch.int) {\n" + line.format("a", "x") + line.format("long", "a")
    *_, first, second, _ = parse(text + "  return\n}", "f.mlir", first_line=10).walk()
    places = [(op.location.line.data, op.location.column.data) for op in (first, second)]
    assert places == [(11, 8), (12, 11)]
    assert second.operands[0] is first.results[0]


def test_a_repeated_line_is_still_checked():
    line = "  %{} = torch.aten.neg.int %{} : !torch.int -> !torch.int\n"
    head = "func.func @f(%x: !torch.int, %y: !torch.float) {\n" + line.format("a", "x")
    with pytest.raises(CompileError, match=r"3:27: error: %y is a !torch.float, but is used as"):
        parse(head + line.format("b", "y") + "  return\n}")
    with pytest.raises(CompileError, match="%a is already defined"):
        parse(head + line.format("a", "x") + "  return\n}")


def test_lines_that_differ_inside_a_string_are_not_confused():
    text = "".join(f'%{name} = torch.constant.str "%{name}"\n' for name in "abc")
    assert [op.properties["value"].data for op in parse(text).ops] == ["%a", "%b", "%c"]


def test_names_that_xdsl_would_repeat_stay_distinct():
    text = "".join(f"%{name} = torch.constant.int 1\n" for name in ("a", "a_1", "a_1_2"))
    assert len(parse(to_text(parse(text))).body.ops) == 3


def test_a_function_without_a_body_keeps_its_argument_attributes():
    assert "@f(!torch.int {a.b})" in to_text(parse("func.func private @f(!torch.int {a.b})"))


@pytest.mark.parametrize(
    "text",
    [
        "0x7F800001 : f32",
        "0xFE01 : f16",
        "0x7FC1 : bf16",
        "dense<0xFF800000> : vector<4xf32>",
        "dense<[0.000000e+00, -0.000000e+00]> : vector<2xf32>",
        '[1, 2.000000e+00, 3 : i32, "caf\\C3\\A9 \\FF"]',
    ],
)
def test_attributes_that_xdsl_would_change_are_kept(text):
    assert attribute(text) == text


def test_an_escaped_string_is_text_and_not_bytes():
    module = parse('module attributes {a.b = "caf\\C3\\A9"} {}')
    assert module.attributes["a.b"] == StringAttr("café")


def test_older_spellings():
    text = """builtin.func @f() -> !torch.int {
      %0 = "torch.constant.int"() {value = 3 : i64} : () -> !torch.int
      return %0 : !torch.int
    }
    func @g() { return }"""
    printed = to_text(parse(text))
    assert "torch.constant.int 3" in printed
    assert "func.func @g()" in printed


def test_an_op_that_torch_mlir_lacks_is_printed_as_an_operator():
    text = """func.func @f(%x: !torch.vtensor) {
      %0 = torch.aten.special_i0e %x : !torch.vtensor -> !torch.vtensor
      return
    }"""
    module = parse(text)
    assert 'torch.operator "torch.aten.special_i0e"(%arg0)' in to_text(module)
    assert "aten.special_i0e" in map(op_name, module.walk())


def test_xdsl_dialects_read_back():
    text = """func.func @f(%n: index, %m: memref<?xf32>) {
      %zero = arith.constant 0 : index
      %ones = arith.constant dense<1.0> : tensor<2xf32>
      scf.for %i = %zero to %n step %n {
        %x = memref.load %m[%i] : memref<?xf32>
      }
      return
    }"""
    printed = to_text(parse(text))
    assert "memref.load" in printed
    assert to_text(parse(printed)) == printed


def test_a_cloned_context_still_finds_torch_ops():
    assert new_context().clone().get_op("torch.aten.relu").name == "torch.aten.relu"
