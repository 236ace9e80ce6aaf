"""Ops on Python numbers, held against TorchScript's: on constants, and compiled for any value."""

import itertools

import pytest
import torch

import torchsmelt
from torchsmelt.dialects.semantics.definitions import find_definition
from torchsmelt.dialects.semantics.evaluation import evaluate
from torchsmelt.dialects.torch import find_schema

VALUES = {"int": (-11, 1, 8), "float": (-2.5, 0.75, 8.0), "bool": (False, True)}
BINARY = ("add", "sub", "mul", "floordiv", "remainder", "fmod", "eq", "ne", "lt", "le", "gt", "ge")
NAMES = [
    *(f"aten.{name}.{kind}" for name in BINARY for kind in ("int", "float", "float_int")),
    *(f"aten.{name}.{kind}" for name in ("div", "neg", "sqrt", "exp") for kind in ("int", "float")),
    *(f"aten.{name}.float" for name in ("floor", "ceil", "round", "log", "pow", "Int", "Bool")),
    *(f"aten.__{name}__.{kind}" for name in ("and", "or", "xor") for kind in ("int", "bool")),
    *("aten.Float.int", "aten.Int.bool", "aten.Bool.int", "aten.eq.bool", "aten.__not__"),
    *("prim.max.int", "prim.min.int", "aten.__range_length", "aten.__derive_index"),
]


def eager(name, operands):
    namespace, packet, overload = [*name.split("."), "default"][:3]
    result = getattr(getattr(getattr(torch.ops, namespace), packet), overload)(*operands)
    return pytest.approx(result, rel=1e-14, nan_ok=True)


def kinds_of(name):
    return tuple(argument.type for argument in find_schema(name).arguments)


def samples(kinds):
    return itertools.product(*(VALUES[kind] for kind in kinds))


@pytest.mark.parametrize("name", NAMES)
def test_on_constants(name):
    for operands in samples(kinds_of(name)):
        (result,) = evaluate(find_definition(name), operands)
        assert result == eager(name, operands)
        assert type(result).__name__ == find_schema(name).results[0].type


@pytest.mark.parametrize("kinds", sorted(set(map(kinds_of, NAMES))), ids="-".join)
def test_at_run_time(kinds):
    names = [name for name in NAMES if kinds_of(name) == kinds]
    results = [f"!torch.{find_schema(name).results[0].type}" for name in names]
    arguments = ", ".join(f"%a{i}: !torch.{kind}" for i, kind in enumerate(kinds))
    operands = ", ".join(f"%a{i}" for i in range(len(kinds)))
    types = ", ".join(f"!torch.{kind}" for kind in kinds)
    lines = [f"func.func @main({arguments}) -> ({', '.join(results)}) {{"]
    for i, (name, result) in enumerate(zip(names, results, strict=True)):
        lines.append(f"%{i} = torch.{name} {operands} : {types} -> {result}")
    lines.append(f"return {', '.join(f'%{i}' for i in range(len(names)))} : {', '.join(results)}}}")
    program = torchsmelt.compile(torchsmelt.parse("\n".join(lines)), cache_dir=False)
    for values in samples(kinds):
        assert dict(zip(names, program(*values), strict=True)) == {
            name: eager(name, values) for name in names
        }


def test_integers_wrap():
    assert evaluate(find_definition("aten.mul.int"), (2**62, 6)) == (-(2**63),)
    assert evaluate(find_definition("aten.floordiv.int"), (-(2**63), -1)) == (-(2**63),)
