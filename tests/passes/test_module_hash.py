import os
import subprocess
import sys

import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp

from torchsmelt.dialects.text import parse
from torchsmelt.dialects.torch import TensorLiteral, literal
from torchsmelt.passes.manager.module_hash import ModuleHasher, module_hash

PROGRAM = """
func.func @f(%a: !torch.int, %b: !torch.int, %c: !torch.bool, %unused: !torch.vtensor<[7],f32>)
    attributes {flag = -1 : i64, scale = 0.0 : f64, sizes = [1, 2], table = {key = "x"}} {
  %minus = torch.constant.int -1
  %zero = torch.constant.float 0.0
  %difference = torch.aten.sub.int %a, %b : !torch.int, !torch.int -> !torch.int
  %w = torch.vtensor.literal(dense_resource<w> : tensor<2xf32>) : !torch.vtensor<[2],f32>
  %z = torch.vtensor.literal(dense<[0.0, 1.0]> : tensor<2xf32>) : !torch.vtensor<[2],f32>
  %y = torch.aten.relu %w : !torch.vtensor<[2],f32> -> !torch.vtensor<[?],f32>
  %chosen = torch.prim.If %c -> (!torch.int) {
    %inner = torch.aten.neg.int %a : !torch.int -> !torch.int
    torch.prim.If.yield %b : !torch.int
  } else {
    torch.prim.If.yield %b : !torch.int
  }
  return
}
{-# dialect_resources: { builtin: { w: "0x040000000000803F00000040" } } #-}
"""
INNER = "    %inner = torch.aten.neg.int %a : !torch.int -> !torch.int\n"
CHANGES = {
    "op name": ("aten.relu", "aten.tanh"),
    "result type": ("<[?],f32>", "<[2],f32>"),
    "block argument type": ("<[7],f32>", "<[8],f32>"),
    "integer constant": ("constant.int -1", "constant.int -2"),
    "sign of a zero constant": ("constant.float 0.0", "constant.float -0.0"),
    "integer attribute": ("flag = -1", "flag = -2"),
    "attribute type": ("-1 : i64", "-1 : i32"),
    "attribute name": ("flag", "flap"),
    "sign of a zero attribute": ("scale = 0.0", "scale = -0.0"),
    "array order": ("[1, 2]", "[2, 1]"),
    "dictionary entry": ('"x"', '"y"'),
    "operand order": ("%a, %b :", "%b, %a :"),
    "operand in a nested region": ("neg.int %a", "neg.int %b"),
    "op in a nested region": (INNER, ""),
    "sign of a zero element": ("[0.0, 1.0]", "[-0.0, 1.0]"),
    "weight's bytes": ("00000040", "00000041"),
}


def hash_of(text, **options):
    return module_hash(parse(text, **options))


def module_of(*arrays):
    return ModuleOp([literal(TensorLiteral.of(array)) for array in arrays])


@pytest.mark.parametrize("change", CHANGES)
def test_it_changes_with(change):
    old, new = CHANGES[change]
    assert PROGRAM.count(old) == 1
    assert hash_of(PROGRAM.replace(old, new)) != hash_of(PROGRAM)


def test_it_changes_with_the_region_that_holds_an_op():
    moved = PROGRAM.replace(INNER, "").replace("} else {\n", "} else {\n" + INNER)
    assert hash_of(moved) != hash_of(PROGRAM)


def test_it_changes_with_a_block_argument_type_alone():
    text = '"test.op"() ({{ ^entry(%x: {}): "test.end"() : () -> () }}) : () -> ()'
    hashes = {hash_of(text.format(kind), allow_unregistered=True) for kind in ("i32", "i64")}
    assert len(hashes) == 2


def test_it_ignores_names_locations_and_attribute_order():
    respelled = (
        PROGRAM.replace("%difference", "%0")
        .replace("constant.int -1", 'constant.int -1 loc("model.py":3:4)')
        .replace("flag = -1 : i64, scale = 0.0 : f64", "scale = 0.0 : f64, flag = -1 : i64")
    )
    assert hash_of("\n\n" + respelled, filename="other.mlir") == hash_of(PROGRAM)


def test_a_clone_has_the_same_hash():
    module = parse(PROGRAM)
    assert module_hash(module.clone()) == module_hash(module)


def test_it_is_the_same_in_another_process():
    script = "import sys, torchsmelt as s; print(s.module_hash(s.parse(sys.stdin.read())))"
    environment = {**os.environ, "PYTHONHASHSEED": "12345"}
    command = [sys.executable, "-c", script]
    printed = subprocess.check_output(command, input=PROGRAM, env=environment, text=True)
    assert printed.strip() == hash_of(PROGRAM)


@pytest.mark.parametrize("sample_weights", [False, True])
def test_one_element_of_a_large_weight_counts(sample_weights):
    weight = np.arange(100_000, dtype=np.float32)
    variants = [weight, weight.copy(), weight.copy()]
    variants[1][12_345] = variants[2][12_346] = -1
    hasher = ModuleHasher(sample_weights=sample_weights)
    hashes = [hasher.hash(module_of(variant)) for variant in variants]
    assert len(set(hashes)) == 3
    assert [hasher.hash(module_of(variant.copy())) for variant in variants] == hashes


@pytest.mark.parametrize(("sample_weights", "reads"), [(False, 2), (True, 0)])
def test_a_weight_is_read_at_most_once(sample_weights, reads, monkeypatch):
    module = module_of(*np.random.default_rng(0).random((2, 100_000)))
    chunks, calls = TensorLiteral.chunks, []
    monkeypatch.setattr(TensorLiteral, "chunks", lambda self: calls.append(self) or chunks(self))
    for _ in range(3):
        ModuleHasher(sample_weights=sample_weights).hash(module)
    assert len(calls) == reads
