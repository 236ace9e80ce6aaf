"""torch-mlir's `torch` dialect."""
