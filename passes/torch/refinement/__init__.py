"""Passes that infer shapes and dtypes."""
