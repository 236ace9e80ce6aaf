"""The torch dialect as torch-mlir's own back ends, and IREE, expect to be given it."""
