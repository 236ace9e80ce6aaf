"""Passes that multiply narrow numbers with the CPU's dot products."""
