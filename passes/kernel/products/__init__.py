"""Passes that prepare products: their method, their tiles and the layout of their operands."""
