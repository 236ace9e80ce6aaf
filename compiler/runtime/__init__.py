"""Calling a compiled program: its arguments, state and memory."""
