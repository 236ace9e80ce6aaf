// RUN: not smelt-opt %s --convert-kernels-to-loops=threads=0 2>&1 | filecheck %s

// CHECK: threads must be at least 1, not 0
module {}
