import torch
from oracle import Case, against_eager, floats

ENDS = torch.tensor([3, 3, 9, 16], dtype=torch.int32)
# PyTorch's type rule takes no other dtype.
NARROW = (torch.bfloat16,)

test_grouped_products = against_eager(
    Case("_grouped_mm", floats(16, 32), floats(4, 32, 16), ENDS, dtypes=NARROW),
    Case("_grouped_mm", floats(4, 8, 24), floats(24, 16), ENDS, dtypes=NARROW),
    Case("_grouped_mm", floats(8, 16), floats(16, 24), ENDS, dtypes=NARROW),
    Case("_grouped_mm", floats(4, 8, 16), floats(4, 16, 8), dtypes=NARROW),
    Case("_grouped_mm", floats(16, 32), floats(4, 32, 16), error="expected offsets"),
    Case("_grouped_mm", floats(16, 32), floats(3, 32, 16), ENDS, error="an offset for each matrix"),
    Case("_grouped_mm", floats(16, 24), floats(4, 32, 16), ENDS, error="cannot be multiplied"),
)
