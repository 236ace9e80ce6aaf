"""A compiler from PyTorch programs to fast CPU code."""
