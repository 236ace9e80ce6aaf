import runpy
from pathlib import Path

import pytest
import torch
from peer import needs_torch_mlir, printed_by_torch_mlir
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination

from torchsmelt.dialects.core.dtypes import DTYPE_BY_CODE
from torchsmelt.dialects.text import new_context, parse, to_text
from torchsmelt.dialects.torch import (
    build,
    find_schema,
    op_name,
    operator_mismatch,
    overloads,
    schema_names,
    schema_of,
    types,
)
from torchsmelt.dialects.torch.structure import STRUCTURES

ROOT = Path(__file__).parents[2]
SCALARS = {"float": types.FLOAT, "bool": types.BOOL, "str": types.STR, "Device": types.DEVICE}


def example_type(declared):
    declared = declared.removesuffix("?")
    if declared.endswith("[]"):
        return types.ListType(example_type(declared[:-2]))
    if declared.startswith("Dict"):
        return types.DictType(types.STR, types.INT)
    if declared.endswith("ParamsBase"):
        return types.LINEAR_PARAMS
    others = {"Tensor": types.NonValueTensorType(), "Generator": types.GENERATOR}
    return (SCALARS | others).get(declared, types.INT)


def function_of(schema):
    block = Block(arg_types=[example_type(argument.type) for argument in schema.arguments])
    results = [example_type(result.type) for result in schema.results]
    results += [types.INT] * schema.more_results
    block.add_ops([build(schema.name, block.args, results), ReturnOp()])
    return FuncOp(schema.name, (block.arg_types, ()), Region(block))


def test_schemas_agree_with_pytorch():
    checked = 0
    for theirs in torch._C._jit_get_all_schemas():
        name = f"{theirs.name.replace('::', '.')}.{theirs.overload_name}".removesuffix(".")
        if not (name.startswith(("aten.", "prims.")) and (ours := find_schema(name))):
            continue
        checked += 1
        pairs = [*zip(ours.arguments, theirs.arguments, strict=True)]
        for mine, argument in [*pairs, *zip(ours.results, theirs.returns, strict=True)]:
            assert mine.name == argument.name, name
            assert mine.keyword_only == argument.kwarg_only, name
            assert mine.has_default == argument.has_default_value(), name
            default = argument.default_value
            assert mine.default == (tuple(default) if isinstance(default, list) else default), name
            assert mine.is_written == bool(argument.alias_info and argument.alias_info.is_write)
    assert checked > 3000


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_dtype_numbers_agree_with_pytorch():
    for code, dtype in DTYPE_BY_CODE.items():
        assert torch.ops.prim.dtype(torch.empty(0, dtype=getattr(torch, dtype.name))) == code


@needs_torch_mlir
def test_the_table_is_what_the_generator_writes():
    generator = runpy.run_path(str(ROOT / "scripts" / "generate_schemas.py"))
    # Importing other packages may register more operators.
    assert set(generator["TABLE"].read_text().splitlines()) <= set(
        generator["table"]().splitlines()
    )


@needs_torch_mlir
def test_torch_mlir_prints_each_of_its_ops_as_we_do():
    left_out = {*STRUCTURES, "hop_flex_attention"}  # That one needs tensors of known sizes.
    schemas = [find_schema(name) for name in schema_names() if name not in left_out]
    text = to_text(ModuleOp([function_of(schema) for schema in schemas if schema.in_torch_mlir]))
    assert text.splitlines() == printed_by_torch_mlir(text).splitlines()
    assert to_text(parse(text)) == text


def test_tags_and_aliasing():
    assert find_schema("aten.rand_like").is_random
    assert "core" in find_schema("aten.add.Tensor").tags
    assert find_schema("aten.split.Tensor").is_view
    assert find_schema("aten.add_.Tensor").is_mutating
    assert find_schema("aten.add.out").arguments[-1].is_out
    assert "aten.add.Scalar" in overloads("aten.add")


def test_an_operator_goes_by_its_name_only_if_it_fits_the_schema():
    (x,) = Block(arg_types=[types.ValueTensorType()]).args
    fitting, short = (build("aten.special_i0e", operands, [x.type]) for operands in ([x], []))
    assert (fitting.name, op_name(fitting)) == ("torch.operator", "aten.special_i0e")
    assert schema_of(fitting) is find_schema("aten.special_i0e")
    assert (op_name(short), schema_of(short)) == ("operator", None)
    assert operator_mismatch(short) == "expected 1 operand, got 0"


@pytest.mark.parametrize("name", ["torch.prim.If", "func.return", "constant.int"])
def test_an_operator_cannot_pose_as_a_structural_op(name):
    (op,) = parse(f'torch.operator "{name}"() : () -> ()').ops
    assert op_name(op) == "operator"


@pytest.mark.parametrize(
    ("name", "kind", "left"),
    [
        ("relu", "vtensor", 1),
        ("relu", "tensor", 2),
        ("relu_", "tensor", 2),
        ("poisson", "vtensor", 2),
    ],
)
def test_the_cse_of_xdsl_merges_only_pure_ops(name, kind, left):
    kind = f"!torch.{kind}"
    operands = f"%x, %g : {kind}, !torch.none" if name == "poisson" else f"%x : {kind}"
    module = parse(f"""func.func @f(%x: {kind}, %g: !torch.none) -> ({kind}, {kind}) {{
      %0 = torch.aten.{name} {operands} -> {kind}
      %1 = torch.aten.{name} {operands} -> {kind}
      return %0, %1 : {kind}, {kind}
    }}""")
    CommonSubexpressionElimination().apply(new_context(), module)
    assert to_text(module).count(name) == left
