"""The default back end: explicit LLVM vectors, run on our own thread pool."""
