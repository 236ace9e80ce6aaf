"""Compiling, loading and calling the Python module for a `Program`."""
