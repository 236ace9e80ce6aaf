"""Lowering the backend contract to MLIR's own dialects: linalg on tensors."""
