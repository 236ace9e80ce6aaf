"""PyTorch's operators, each one function over traced tensors."""
