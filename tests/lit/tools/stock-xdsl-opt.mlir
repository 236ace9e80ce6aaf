// RUN: xdsl-opt %examples/stock_xdsl_opt.mlir -p 'torch-lower-to-backend-contract{max-iterations=4},smelt-cse,dce' | filecheck %examples/stock_xdsl_opt.mlir

// What xdsl-opt prints, smelt-opt reads as the same program.
// RUN: xdsl-opt %examples/mlp.mlir | smelt-opt > %t.stock
// RUN: smelt-opt %examples/mlp.mlir | diff - %t.stock
