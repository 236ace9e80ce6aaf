"""Ordinary small workloads, each timed against eager PyTorch, to find the ones that we run badly.

Every module here but `runner` and `inputs` is a subject, with a table `WORKLOADS`.
"""
