"""Tensors as functions of their index."""
