"""The path under which pickles of format version 1 look for their recipe."""

from torchsmelt.driver import Recipe

__all__ = ["Recipe"]
