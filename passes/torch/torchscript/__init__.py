"""Passes that turn TorchScript's objects, globals and Python-level loops into plain functions."""
