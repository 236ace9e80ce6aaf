"""A TorchScript module's attributes live on from call to call."""

import numpy as np
import pytest
import torch

import torchsmelt

RUNNING_SUM = """
!module = !torch.nn.Module<"RunningSum">

// def forward(self, x):
//     self.total[1:] += x[1:]
//     self.calls += 1
//     previous, self.latest = self.latest, x * self.calls
//     return self.total + previous
func.func private @forward(
    %self: !module, %x: !torch.tensor {torch.type_bound = !torch.vtensor<[3],f32>}
) -> !torch.tensor {
  %none = torch.constant.none
  %zero = torch.constant.int 0
  %one = torch.constant.int 1
  %total = torch.prim.GetAttr %self["total"] : !module -> !torch.tensor
  %tail = torch.aten.slice.Tensor %total, %zero, %one, %none, %one
      : !torch.tensor, !torch.int, !torch.int, !torch.none, !torch.int -> !torch.tensor
  %more = torch.aten.slice.Tensor %x, %zero, %one, %none, %one
      : !torch.tensor, !torch.int, !torch.int, !torch.none, !torch.int -> !torch.tensor
  %same = torch.aten.add_.Tensor %tail, %more, %one
      : !torch.tensor, !torch.tensor, !torch.int -> !torch.tensor
  %before = torch.prim.GetAttr %self["calls"] : !module -> !torch.int
  %calls = torch.aten.add.int %before, %one : !torch.int, !torch.int -> !torch.int
  torch.prim.SetAttr %self["calls"] = %calls : !module, !torch.int
  %previous = torch.prim.GetAttr %self["latest"] : !module -> !torch.tensor
  %latest = torch.aten.mul.Scalar %x, %calls : !torch.tensor, !torch.int -> !torch.tensor
  torch.prim.SetAttr %self["latest"] = %latest : !module, !torch.tensor
  %y = torch.aten.add.Tensor %total, %previous, %one
      : !torch.tensor, !torch.tensor, !torch.int -> !torch.tensor
  return %y : !torch.tensor
}
torch.class_type @RunningSum {
  torch.attr private "total" : !torch.tensor
  torch.attr private "latest" : !torch.tensor
  torch.attr private "calls" : !torch.int
  torch.method "forward", @forward
}
%total = torch.tensor.literal(dense<100.0> : tensor<3xf32>) : !torch.tensor<[3],f32>
%latest = torch.tensor.literal(dense<0.0> : tensor<3xf32>) : !torch.tensor<[3],f32>
%calls = torch.constant.int 0
%root = torch.nn_module {
  torch.slot "total", %total : !torch.tensor<[3],f32>
  torch.slot "latest", %latest : !torch.tensor<[3],f32>
  torch.slot "calls", %calls : !torch.int
} : !module
"""


def test_written_and_assigned_attributes_are_state():
    program = torchsmelt.compile(torchsmelt.parse(RUNNING_SUM), cache_dir=False)
    x = np.array([1, 2, 3], np.float32)
    results = [program(x).tolist() for _ in range(3)]
    assert results == [[100, 102, 103], [101, 106, 109], [102, 110, 115]]
    assert program.state["calls"] == 3
    assert program.state["latest"].tolist() == [3, 6, 9]


# As in `torch.nn.BatchNorm1d`, branches hide from the op whether it trains, and its statistics.
BATCH_NORM = """
!module = !torch.nn.Module<"Norm">
!maybe = !torch.optional<tensor>

func.func private @forward(
    %self: !module, %x: !torch.tensor {torch.type_bound = !torch.vtensor<[3,2],f32>}
) -> !torch.tensor {
  %none = torch.constant.none
  %rate = torch.constant.float 0.25
  %eval = torch.prim.GetAttr %self["eval"] : !module -> !torch.bool
  %training = torch.aten.__not__ %eval : !torch.bool -> !torch.bool
  %mean = torch.prim.GetAttr %self["mean"] : !module -> !torch.tensor
  %variance = torch.prim.GetAttr %self["variance"] : !module -> !torch.tensor
  %tracked = torch.prim.If %eval -> (!maybe) {
    %some = torch.derefine %mean : !torch.tensor to !maybe
    torch.prim.If.yield %some : !maybe
  } else {
    %some = torch.derefine %mean : !torch.tensor to !maybe
    torch.prim.If.yield %some : !maybe
  }
  %y = torch.aten.batch_norm %x, %none, %none, %tracked, %variance, %training, %rate, %rate, %eval
      : !torch.tensor, !torch.none, !torch.none, !maybe, !torch.tensor, !torch.bool,
        !torch.float, !torch.float, !torch.bool -> !torch.tensor
  return %y : !torch.tensor
}
torch.class_type @Norm {
  torch.attr private "mean" : !torch.tensor
  torch.attr private "variance" : !torch.tensor
  torch.attr private "eval" : !torch.bool
  torch.method "forward", @forward
}
%mean = torch.tensor.literal(dense<0.0> : tensor<2xf32>) : !torch.tensor<[2],f32>
%variance = torch.tensor.literal(dense<1.0> : tensor<2xf32>) : !torch.tensor<[2],f32>
%eval = torch.constant.bool EVAL
%root = torch.nn_module {
  torch.slot "mean", %mean : !torch.tensor<[2],f32>
  torch.slot "variance", %variance : !torch.tensor<[2],f32>
  torch.slot "eval", %eval : !torch.bool
} : !module
"""


@pytest.mark.parametrize("training", [False, True])
def test_batch_norm_has_state_only_in_training(training):
    text = BATCH_NORM.replace("EVAL", str(not training).lower())
    program = torchsmelt.compile(torchsmelt.parse(text), cache_dir=False)
    norm = torch.nn.BatchNorm1d(2, eps=0.25, momentum=0.25, affine=False).train(training)
    x = torch.tensor([[1.0, -2.0], [3.0, 5.0], [8.0, 0.5]])
    for _ in range(2):
        torch.testing.assert_close(program(x), norm(x))
    expected = {"mean": norm.running_mean, "variance": norm.running_var} if training else {}
    state = {name: torch.as_tensor(program.state[name]) for name in program.state}
    torch.testing.assert_close(state, expected)
