"""Passes on the torch dialect."""
