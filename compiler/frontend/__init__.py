"""From PyTorch's graphs to the torch dialect."""
