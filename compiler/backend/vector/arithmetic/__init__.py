"""The scalar functions of the loop IR, on LLVM scalars and vectors."""
