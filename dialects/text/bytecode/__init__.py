"""MLIR bytecode, in and out. Its format is at https://mlir.llvm.org/docs/BytecodeFormat/."""
