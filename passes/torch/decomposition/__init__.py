"""The pass that replaces composite ops with primitives."""
