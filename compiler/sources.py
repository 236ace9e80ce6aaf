"""The path under which pickles of format version 1 look for their source."""

from torchsmelt.storage.sources import _restored

__all__ = ["_restored"]
