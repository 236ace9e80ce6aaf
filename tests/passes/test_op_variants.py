"""In-place and `out` ops, derived from their schemas, do what eager's do."""

import numpy as np
import pytest
import torch
from mutating_programs import TENSOR, Call, Name, Writer

from torchsmelt import CompileError, PassManager, parse
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.semantics.definitions import is_defined
from torchsmelt.dialects.torch import find_schema, schema_names
from torchsmelt.passes.torch.interpreter import InterpretedError, interpret
from torchsmelt.passes.torch.mutation.op_variants import functional_form


def lowered(op, operands, erase_sizes=False):
    """A function that applies the op to its arguments, whose types are only in their bounds."""
    tensors = {Name(f"%x{i}"): x for i, x in enumerate(operands) if torch.is_tensor(x)}
    writer = Writer()
    names = [Name(f"%x{i}") if torch.is_tensor(x) else x for i, x in enumerate(operands)]
    Call(Name("%result"), op, names).write(writer)
    parameters = []
    for name, x in tensors.items():
        shape = ",".join("?" if erase_sizes else str(size) for size in x.shape)
        bound = f"{TENSOR}<[{shape}],{DType[x.numpy().dtype.name]}>"
        parameters.append(f"{name.text}: {TENSOR} {{torch.type_bound = {bound}}}")
    body = "\n".join(writer.lines)
    module = parse(f"func.func @main({', '.join(parameters)}) {{\n{body}\nreturn }}")
    PassManager("torch-function-to-torch-backend-pipeline").run(module)
    return module


def plain_variants():
    """The ops that write to one tensor, and need only tensors and scalars."""
    for schema in map(find_schema, schema_names()):
        functional = schema.is_mutating and functional_form(schema.name)
        if (
            functional
            and is_defined(functional.name)
            and not (functional.is_view or schema.is_random or schema.name.startswith("prim"))
            and len(schema.results) == 1
            # A buffer must come from the forward op, so a random one means nothing.
            and "buffer" not in [argument.name for argument in schema.arguments]
            and all(argument.type in ("Tensor", "Scalar") for argument in schema.arguments)
        ):
            yield schema


def test_every_plain_variant_agrees_with_eager():
    torch.manual_seed(0)
    agreeing = []
    for schema in plain_variants():
        op = schema.name.removeprefix("aten.")
        for dtype in (torch.float32, torch.int64):
            theirs = [
                (torch.rand(3, 3) * 2 + 1).to(dtype) if argument.type == "Tensor" else 2
                for argument in schema.arguments
            ]
            ours = [x.numpy().copy() for x in theirs if torch.is_tensor(x)]
            try:
                Call(None, op, theirs).run({})
            except (RuntimeError, IndexError):
                continue
            tensors = [x.numpy() for x in theirs if torch.is_tensor(x)]
            if all(x.shape == (3, 3) for x in tensors):
                interpret(lowered(op, theirs), *ours)
                for got, wanted in zip(ours, tensors, strict=True):
                    np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6, err_msg=op)
                agreeing.append(op)
            break
    assert len(agreeing) > 250


@pytest.mark.parametrize(
    ("op", "operands"),
    [
        (
            "add_.Tensor",
            [torch.tensor([0.1, 1e8]), torch.tensor([1e-9, 3.9], dtype=torch.double), 1],
        ),
        ("mul_.Tensor", [torch.tensor([200, 3], dtype=torch.uint8), torch.tensor([2, 300])]),
        ("lt_.Scalar", [torch.tensor([1.0, 3.0]), 2]),
        ("cumsum_", [torch.tensor([100, 100], dtype=torch.int8), 0, None]),
    ],
)
def test_an_in_place_result_keeps_the_dtype_of_self(op, operands):
    ours = [x.numpy().copy() for x in operands if torch.is_tensor(x)]
    interpret(lowered(op, operands), *ours)
    theirs = operands[0].clone()
    Call(None, op, [theirs, *operands[1:]]).run({})
    np.testing.assert_array_equal(ours[0], theirs.numpy(), strict=True)


def test_an_in_place_op_does_not_grow_its_target():
    operands = [torch.ones(1), torch.ones(3), 1]
    with pytest.raises(CompileError, match=r"aten\.add_\.Tensor"):
        lowered("add_.Tensor", operands)
    module = lowered("add_.Tensor", operands, erase_sizes=True)
    with pytest.raises(InterpretedError, match="does not expand"):
        interpret(module, np.ones(1, np.float32), np.ones(3, np.float32))
