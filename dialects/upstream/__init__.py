"""MLIR's own dialects, where xDSL's lack ops that torch-mlir writes or spell them differently."""
