"""Passes that make and improve kernels."""
