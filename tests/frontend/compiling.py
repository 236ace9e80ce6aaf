"""Running a function through torch.compile, and comparing results and gradients with eager."""

import copy
import warnings

import torch
from torch._dynamo.utils import counters
from torch.utils import _pytree as pytree

from torchsmelt.frontend.dynamo import EagerFallbackWarning

SEED = 0
# Some of eager's own float32 gradients are 6e-4 from the truth.
TOLERANCES = {torch.bfloat16: 5e-2, torch.float16: 1e-2, torch.float32: 2e-3, torch.float64: 1e-7}


def seeded_slice(config, items, count, choose):
    """`count` of the items, or with `--whole` all of them."""
    return items if config.getoption("--whole") else choose.sample(items, count)


def tensors_in(values):
    return [leaf for leaf in pytree.tree_leaves(values) if torch.is_tensor(leaf)]


def observed(model, inputs, wrap=lambda model: model, gradients=True):
    """All that one step shows: results, gradients, and the inputs and the buffers after it."""
    torch.manual_seed(SEED)
    torch.compiler.reset()
    model = copy.deepcopy(model)
    leaves = pytree.tree_map_only(
        torch.Tensor,
        lambda x: x.detach().clone().requires_grad_(gradients and x.is_floating_point()),
        inputs,
    )
    args, kwargs = pytree.tree_map_only(torch.Tensor, torch.clone, leaves)
    with torch.set_grad_enabled(gradients):
        results = tensors_in(wrap(model)(*args, **kwargs))
    found = {
        "results": results,
        "inputs": tensors_in((args, kwargs)),
        "buffers": [*model.buffers()],
    }
    if tracked := [x for x in results if x.requires_grad]:
        sources = [x for x in (*tensors_in(leaves), *model.parameters()) if x.requires_grad]
        weights = [torch.arange(x.numel()).reshape(x.shape).cos().to(x.dtype) for x in tracked]
        found["gradients"] = torch.autograd.grad(tracked, sources, weights, materialize_grads=True)
    return found


def compare(found, expected, is_random):
    assert found.keys() == expected.keys()
    for kind, tensors in expected.items():
        for number, (got, wanted) in enumerate(zip(found[kind], tensors, strict=True)):
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), f"{kind} {number}"
            if not is_random:
                tolerance = TOLERANCES.get(wanted.real.dtype, 0)
                torch.testing.assert_close(
                    got,
                    wanted,
                    rtol=tolerance,
                    atol=tolerance,
                    equal_nan=True,
                    msg=f"{kind} {number}: {{}}".format,
                )


def judge(model, args, kwargs=None, gradients=True):
    """Assert that the backend agrees with eager, and tell whether it "compiled" or "fell back".

    The verdict is None if PyTorch itself fails: in eager, or with a backend that compiles nothing.
    """
    inputs = args, kwargs or {}
    try:
        expected = observed(model, inputs, gradients=gradients)
    except Exception:
        return judge(model, args, kwargs, gradients=False) if gradients else None
    is_random = not torch.equal(torch.get_rng_state(), torch.manual_seed(SEED).get_state())

    def check(backend):
        found = observed(model, inputs, lambda m: torch.compile(m, backend=backend), gradients)
        compare(found, expected, is_random)
        assert is_random or torch.equal(torch.get_rng_state(), torch.manual_seed(SEED).get_state())

    graphs_before = counters["aot_autograd"]["total"]
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", EagerFallbackWarning)
            check("smelt")
    except Exception as ours:
        try:
            check("aot_eager_decomp_partition")
        except Exception:
            return None
        raise ours
    if any(warning.category is EagerFallbackWarning for warning in caught):
        return "fell back"
    return "compiled" if counters["aot_autograd"]["total"] > graphs_before else None


def judge_all(cases, least_share_compiled):
    """`cases` gives a name and the arguments of `judge` for each. All faults are listed at once."""
    verdicts, faults = [], []
    for name, *case in cases:
        try:
            verdicts.append((name, judge(*case)))
        except Exception as error:
            faults.append(f"{name}: {error!r}")
    assert not faults, "\n".join(faults)
    judged = [name for name, verdict in verdicts if verdict]
    fallbacks = [name for name, verdict in verdicts if verdict == "fell back"]
    assert len(judged) > len(verdicts) / 2, verdicts
    assert len(fallbacks) <= (1 - least_share_compiled) * len(judged), fallbacks
