"""Passes that make kernels faster."""
