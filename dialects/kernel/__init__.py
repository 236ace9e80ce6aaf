"""The kernel dialect: each tensor is defined by a formula for its element at an index."""
