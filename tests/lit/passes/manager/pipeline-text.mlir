// A pass under a nested builtin.module runs on the inner modules alone.
// RUN: smelt-opt %s '--pass-pipeline=builtin.module(builtin.module(symbol-dce))' | filecheck %s --check-prefix=INNER
// INNER:     func.func private @outer
// INNER-NOT: func.func private @inner

// RUN: smelt-opt %s '--pass-pipeline=builtin.module(func.func(cse), fixpoint{pipeline={fixpoint{pipeline=symbol-dce}} max-iterations=2})' | filecheck %s --check-prefix=OUTER
// OUTER-NOT: func.func private @outer
// OUTER:     func.func private @inner

// RUN: not smelt-opt %s '--pass-pipeline=builtin.module(canonicalise)' 2>&1 | filecheck %s --check-prefix=MISTYPED
// MISTYPED: no pass named 'canonicalise'; did you mean 'canonicalize'?

// RUN: not smelt-opt %s '--pass-pipeline=builtin.module(cse{deep=true})' 2>&1 | filecheck %s --check-prefix=OPTION
// OPTION: cse: no option 'deep'; it takes none

func.func private @outer()
module {
  func.func private @inner()
}
