"""Passes that replace mutable tensors, views and in-place ops with values."""
