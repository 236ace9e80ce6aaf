"""Passes that remove work from kernels, and that split and join them."""
