// RUN: smelt-opt %s --split-input-file --verify-diagnostics --memory-check-bounds | filecheck %s

// CHECK-LABEL: func.func @a_view_that_provably_fits_needs_no_check
// CHECK-NOT:     loop.check
// CHECK:         return
func.func @a_view_that_provably_fits_needs_no_check(%x: !memory.buffer<[2, s0], f32>) {
  %row = memory.view %x shape [s0] offset [s0 * 4]
  return
}

// CHECK-LABEL: func.func @checks_on_arguments_come_before_any_write
// CHECK-NEXT:    loop.check [s0 - 1], "the program's own"
// CHECK-NEXT:    loop.check [s0 - 64], "memory.view: bytes 0 to 64 overrun a buffer of s0 bytes"
// CHECK-NEXT:    memory.copy
func.func @checks_on_arguments_come_before_any_write(%x: !memory.buffer<[s0], ui8>, %y: !memory.buffer<[s0], ui8>) {
  loop.check [s0 - 1], "the program's own"
  memory.copy %x to %y
  %head = memory.view %x shape [16] dtype f32
  return
}

// CHECK-LABEL: func.func @an_offset_from_data_is_checked_in_place
// CHECK:         loop.let u0
// CHECK-NEXT:    loop.check {{.*}} overrun a buffer of 64 bytes"
// CHECK-NEXT:    loop.check {{.*}}"memory.view: byte offset u0 misaligns f32, which needs a multiple of 4"
// CHECK-NEXT:    memory.view
func.func @an_offset_from_data_is_checked_in_place(%x: !memory.buffer<[64], ui8>, %at: !memory.buffer<[], si64>) {
  %offset = loop.load %at[0]
  loop.let u0 = %offset
  %one = memory.view %x shape [] dtype f32 offset [u0]
  return
}

// -----

func.func @a_view_is_bounded_by_its_operand_not_by_the_storage(%x: !memory.buffer<[64], ui8>) {
  %half = memory.view %x shape [32]
  // expected-error @below {{memory.view: bytes 16 to 48 overrun a buffer of 32 bytes}}
  %past = memory.view %half offset [16]
  return
}

// -----

func.func @a_wider_dtype_overruns_the_shape_that_it_follows(%x: !memory.buffer<[8], f16>) {
  // expected-error @below {{bytes 0 to 32 overrun a buffer of 16 bytes}}
  %wide = memory.view %x dtype f32
  return
}

// -----

func.func @negative_offset(%x: !memory.buffer<[8], ui8>) {
  // expected-error @below {{bytes -1 to 1 overrun}}
  %before = memory.view %x shape [2] offset [-1]
  return
}

// -----

func.func @offsets_add_up_to_a_misalignment(%x: !memory.buffer<[64], ui8>) {
  %odd = memory.view %x shape [32] offset [2]
  // expected-error @below {{byte offset 6 misaligns f32, which needs a multiple of 4}}
  %floats = memory.view %odd shape [2] dtype f32 offset [4]
  return
}

// -----

func.func @unequal_copy(%x: !memory.buffer<[4], f32>, %y: !memory.buffer<[4], f64>) {
  // expected-error @below {{differ in length}}
  memory.copy %x to %y
  return
}

// -----

func.func @a_size_that_would_wrap_to_zero() {
  // expected-error @below {{needs 18446744073709551616 bytes}}
  %huge = memory.alloc : !memory.buffer<[4294967296, 4294967296], ui8>
  return
}
