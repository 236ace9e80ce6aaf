"""A TorchScript module's attributes live on from call to call."""

import numpy as np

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
