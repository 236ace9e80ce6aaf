"""Conversion of PyTorch's FX graphs to the torch dialect."""
