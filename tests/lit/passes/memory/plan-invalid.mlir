// RUN: smelt-opt %s --memory-plan --verify-diagnostics

!vast = !memory.buffer<[200000000000], ui8>

// expected-error @below {{the intermediates need 400000000000 bytes}}
// expected-note @below {{the limit is}}
func.func @buffers_that_fit_only_one_at_a_time() {
  %a = memory.alloc : !vast
  %b = memory.alloc : !vast
  memory.copy %a to %b
  return
}
