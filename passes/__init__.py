"""Passes, grouped by level, and the manager that runs them."""
