"""A vector loop's last, partial store touches nothing beyond its tensor."""

import numpy as np
import pytest

import torchsmelt
from torchsmelt.dialects.core.dtypes import DType

PROGRAM = """
!wide = !torch.vtensor<[{count}],{wide}>
!narrow = !torch.vtensor<[{count}],{narrow}>
func.func @main(%source: !wide, %target: !narrow) -> (!narrow {{smelt.update = 1 : i64}}) {{
  %false = torch.constant.bool false
  %copy = torch.aten.copy %target, %source, %false : !narrow, !wide, !torch.bool -> !narrow
  return %copy : !narrow
}}
"""


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        (DType.float32, DType.bfloat16),
        (DType.int32, DType.int16),
        (DType.int32, DType.int8),
        (DType.int64, DType.int32),
        (DType.float32, DType.uint8),
    ],
    ids=str,
)
def test_one_lane_left_over_is_stored_at_its_own_width(wide, narrow):
    count = 65
    module = torchsmelt.parse(PROGRAM.format(count=count, wide=wide, narrow=narrow))
    memory = np.full(count + 8, 99, narrow.numpy)
    torchsmelt.compile(module, cache_dir=False)(np.arange(count).astype(wide.numpy), memory[:count])
    assert memory.tolist() == [*range(count), *[99] * 8]
