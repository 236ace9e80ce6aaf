"""Scheduling: from kernels to loops."""
