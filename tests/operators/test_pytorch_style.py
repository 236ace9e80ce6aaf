"""A definition that is written as PyTorch code gives what that code gives in eager."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from oracle import assert_matches, floats

import torchsmelt
from torchsmelt.dialects.semantics import DType, aten
from torchsmelt.dialects.semantics.definitions import DefinitionError
from torchsmelt.dialects.semantics.evaluation import evaluate
from torchsmelt.dialects.semantics.tracing import Rejected, Unsupported

X, ROWS = floats(3, 4, 5), torch.tensor([2, -1, 0])
SHARED = {"torch": torch, "F": F, "np": np}

SUBSCRIPTS = """
x[1]; x[-1, 2]; x[1:]; x[:, -3:-1]; x[..., ::2]; x[None, :, None]; x[..., None]; x[5:]; x[()]
x[i]; x[:, i]; x[i, :, i]; x[:, i, i]; x[0, :, i]; x[i, 1, i]; x[i[:, None], i]; x[..., i]
x[i, None, i]; x[[0, 2]]; x[:, [1, 1], [0, 4]]; x[i[1], :, i]; x[i[0]]; x[x > 0]; x[True]
x[x[:, :, 0] > 0, 1:]; x[:, [True, False, True, False]]; x[: x.size(0) - 1]; x[:, []]
x[np.int64(1)]; x[torch.tensor([0, 1])]; x[i[0].item()]
"""
METHODS = """
x.softmax(-1); x.sigmoid(); x.sum(dim=1, keepdim=True); x.mean(dim=(0, 2)); x.var(1); x.std(1, True)
x.view(12, 5); x.view(-1); x.reshape(4, -1); x.reshape(60); x.permute(2, 0, 1); x.repeat(2, 1, 1)
x[:1].expand((2, -1, -1)); x[:1].squeeze(); x.clamp(min=0); x.flatten(start_dim=1); x.argsort()
x.max(1).indices; x.max(); x.topk(2, largest=False).values; x.chunk(2, dim=1)[1]; x.split(2)[1]
x.where(x > 0, -x); x.masked_fill(x > 0, 1); x.half(); x.to(torch.int32); x[0].T; x.mT; abs(x)
x @ x[0].T; x @ x[0, 0]; x.pow(2); x.cumsum(0); x.roll(1, 0); x.div(2, rounding_mode="floor")
x.new_zeros(x.size()); sum(row for row in x) / len(x); x.norm(2, 1); np.float64(2) * x; x.half() * 3
x.contiguous().type_as(i); x.unbind(1)[2]; x.round(decimals=1); x.amax(dim=-1); x.argmax()
+x; 7 % (i + 5); True ^ (x > 0); x.to(i); x.type(torch.float64); x.data; x.movedim((0, 1), (1, 0))
"""
FUNCTIONS = """
aten.softmax(x, dim=-1); aten.softmax.int(x, 0); aten.relu.default(x); aten.add(x, 2, alpha=3)
aten.add.Tensor(x, 2); aten.cat([x, x], 1); aten.avg_pool2d(x, 2); aten.arange(x.size(1))
aten.layer_norm(x, [5]); aten.sum(x, 1, dtype=torch.float64); aten.einsum("abc,abd->cd", [x, x])
torch.ops.aten.gelu(x, approximate="tanh"); torch.ops.aten.sort.default(x)[1]; torch.sigmoid(x)
torch.where(x > 0, x, 0.5); torch.stack([x, -x], dim=-1); torch.zeros_like(x, dtype=torch.bool)
torch.linalg.vector_norm(x, dim=1); torch.einsum("abc->ca", x); torch.matmul(x, x.mT)
F.relu(x); F.softmax(x, dim=1); F.gelu(x); F.layer_norm(x, (5,)); F.pad(x, (1, 2)); F.silu(x)
F.embedding(i.abs(), x[0]); F.linear(x, x[0]); F.normalize(x); torch.mul(x, torch.arange(5))
F.scaled_dot_product_attention(x, x, x, is_causal=True); torch.split(x, 2, 1)[0]
"""


def function_of(expression, namespace=aten):
    return eval(f"lambda x, i: {expression}", {**SHARED, "aten": namespace})


def evaluated(expression):
    return evaluate(function_of(expression), [X.numpy(), ROWS.numpy()], 1, None)


@pytest.mark.parametrize(
    "expression",
    [
        each.strip()
        for each in (SUBSCRIPTS + METHODS + FUNCTIONS).replace("\n", ";").split(";")
        if each
    ],
)
def test_it_agrees_with_eager(expression):
    assert_matches(evaluated(expression), function_of(expression, torch.ops.aten)(X, ROWS))


@pytest.mark.parametrize(
    ("expression", "error", "message"),
    [
        ("x.tanhh()", DefinitionError, "<string>:1: .*no attribute 'tanhh'; did you mean tanh"),
        ("aten.sofmax(x, 0)", DefinitionError, "no op named aten.sofmax; did you mean"),
        ("aten.softmax(x)", DefinitionError, r"does not take \(Tensor\); it has\n  aten.softmax"),
        ("x.sum(axes=1)", DefinitionError, r"aten.sum does not take \(axes=int\)"),
        ("x.add_(1)", DefinitionError, "aten.add_ changes its operand"),
        ("F.relu(x, inplace=True)", DefinitionError, "aten.relu_ changes its operand"),
        ("x.__setitem__(0, 1)", DefinitionError, "cannot be changed"),
        ("x[0.5]", DefinitionError, "cannot be indexed with 0.5"),
        ("np.asarray(x)", DefinitionError, "no values for numpy"),
        ("x[0, 0, 0, 0]", Rejected, "too many indices for a tensor of rank 3"),
        ("x[3]", Rejected, "index 3 is out of range"),
        ("x[::-1]", Rejected, "step"),
        ("aten.softmax(x, 3)", Rejected, "in aten.softmax.int: dim 3 is out of range"),
        ("aten.to_mkldnn(x)", Unsupported, "calls aten.to_mkldnn, which has none"),
    ],
)
def test_a_mistake_is_named(expression, error, message):
    with pytest.raises(error, match=message):
        evaluated(expression)


@pytest.mark.filterwarnings("error:.*mylib")
def test_it_is_compiled_for_dynamic_sizes_under_torch_compile():
    def shifted(x: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        steps = torch.sub(x[1:, ..., ::2], x[:-1, :, :1])
        return F.softmax(steps, dim=-1)[rows].sum(dim=1) + x[-1, 0, 0]

    custom = torch.library.custom_op("mylib::shifted", shifted, mutates_args=())
    custom.register_fake(shifted)
    plugin = torchsmelt.Plugin()
    plugin.operator("mylib.shifted")(shifted)
    options = {"plugins": [plugin], "cache_dir": False}
    compiled = torch.compile(custom, backend="smelt", dynamic=True, options=options)
    for x in (floats(6, 4, 5), floats(9, 2, 8)):
        assert_matches(compiled(x, ROWS), shifted(x, ROWS))


def test_a_dtype_equals_pytorchs_own():
    assert DType.float32 == torch.float32 != DType.float16
    assert DType.bool in (torch.int64, torch.bool)
