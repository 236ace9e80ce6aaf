"""Tensors go into a call and come out of it as ordinary ones."""

import numpy as np
import pytest
import torch
from buffer_programs import ADD_IN_PLACE, ADD_TWICE, compiled, copying
from torch._subclasses import FakeTensorMode

from torchsmelt import ArgumentError

SMALL_AND_RECYCLED = pytest.mark.parametrize("rows", [0, 2, 1 << 14])


@pytest.fixture(scope="module")
def add_twice():
    return compiled(ADD_TWICE.replace("s0 - 1", "s0"))


@SMALL_AND_RECYCLED
def test_arguments_and_results_stay_resizable(add_twice, rows):
    x = torch.ones(rows, 4)
    add_twice(x, x).numpy()
    for tensor in (add_twice(x, x), x):
        before = tensor.clone()
        assert torch.equal(tensor.resize_(2 * rows + 1, 4)[:rows], before)


def test_an_updated_argument_stays_resizable():
    x = torch.ones(2, 4)
    assert compiled(ADD_IN_PLACE)(x, torch.ones(2, 4)).resize_(9, 4)[1, 3] == 2


def test_bfloat16_stays_resizable():
    x = torch.ones(2, dtype=torch.bfloat16)
    assert compiled(copying("[2]", "bf16"))(x).resize_(99)[1] == x.resize_(99)[1] == 1


@SMALL_AND_RECYCLED
def test_results_are_on_the_cpu_whatever_the_default_device(add_twice, rows):
    x = torch.ones(rows, 4)
    with torch.device("meta"):
        result = add_twice(x, x)
    assert torch.equal(result, 3 * x)


@SMALL_AND_RECYCLED
def test_a_result_is_an_inference_tensor_only_in_inference_mode(add_twice, rows):
    x = torch.ones(rows, 4)
    for is_on in (True, False, True):
        with torch.inference_mode(is_on):
            assert add_twice(x, x).is_inference() is is_on


@pytest.mark.parametrize(
    "keep",
    [
        lambda y: y[1:],
        torch.Tensor.detach,
        torch.Tensor.untyped_storage,
        torch.Tensor.numpy,
        np.from_dlpack,
        lambda y: (y * torch.ones(4, requires_grad=True)).grad_fn,
    ],
)
def test_a_large_result_is_recycled_only_when_nothing_refers_to_it(add_twice, keep):
    x = torch.ones(1 << 14, 4)
    result = add_twice(x, x)
    address, kept = result.data_ptr(), keep(result)
    del result
    assert address not in {add_twice(x, x).data_ptr() for _ in range(3)}
    del kept


def test_the_storage_of_a_dropped_result_serves_the_next(add_twice):
    x = torch.ones(1 << 15, 4)
    add_twice(x, x).untyped_storage().is_marked = True
    assert add_twice(x, x).untyped_storage().is_marked


@pytest.mark.parametrize("change", [torch.Tensor.share_memory_, lambda y: y.resize_(1 << 20)])
def test_a_storage_that_the_caller_has_changed_is_not_recycled(add_twice, change):
    x = torch.ones(1 << 14, 4)
    change(add_twice(x, x))
    storage = add_twice(x, x).untyped_storage()
    assert storage.nbytes() == x.nbytes and not storage.is_shared()


def test_a_tensor_without_memory_is_refused(add_twice):
    x, freed = torch.ones(2, 4), torch.ones(2, 4)
    freed.untyped_storage().resize_(0)
    for hollow in (freed, FakeTensorMode().from_tensor(x), torch._efficientzerotensor(2, 4)):
        with pytest.raises(ArgumentError, match="in the CPU's memory"):
            add_twice(x, hollow)


def test_a_parameter_and_a_negated_view_are_read_right(add_twice):
    x = torch.nn.Parameter(torch.ones(2, 4))
    assert torch.equal(add_twice(x, torch._neg_view(x)), -torch.ones(2, 4))
    y = torch.nn.Parameter(torch.ones(2, dtype=torch.bfloat16))
    assert torch.equal(compiled(copying("[2]", "bf16"))(y), y)


def test_tensors_that_kernels_cannot_read_in_place_are_copied(add_twice):
    x = torch.arange(8.0).reshape(2, 4)
    unaligned = torch.frombuffer(bytearray(33), dtype=torch.float32, offset=1).view(2, 4).copy_(x)
    for other in (unaligned, x.t().contiguous().t(), x.numpy()):
        assert torch.equal(add_twice(x, other), add_twice(x, x))


@pytest.mark.filterwarnings("ignore:.*(nested|Sparse).*")
def test_a_tensor_of_another_kind_is_refused(add_twice):
    x = torch.ones(2, 4)
    for other in (x.to_sparse(), x.to_mkldnn(), x.to("meta"), torch.nested.nested_tensor(list(x))):
        with pytest.raises(ArgumentError, match="in the CPU's memory"):
            add_twice(x, other)
