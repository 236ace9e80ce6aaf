"""A lock on an instance's state that `@njit` code can take: a word that names its holder."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numba
from numba import types

from torchsmelt.dialects.core.arrays import address_of
from torchsmelt.runtime.library import routine
from torchsmelt.runtime.state import Turns

_YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"
_LONG = f"i{8 * ctypes.sizeof(ctypes.c_long)}"

# A signal's handler may come in on the thread that holds the lock. It then takes nothing.
_ROUTINES = f"""
declare {_LONG} @PyThread_get_thread_ident()
declare i32 @{_YIELD}()

define weak_odr i1 @smelt_take_turn(i64 %address) {{
  %lock = inttoptr i64 %address to ptr
  %me = call {_LONG} @PyThread_get_thread_ident()
  br label %try
try:
  %outcome = cmpxchg ptr %lock, {_LONG} 0, {_LONG} %me seq_cst seq_cst
  %holder = extractvalue {{{_LONG}, i1}} %outcome, 0
  %is_taken = extractvalue {{{_LONG}, i1}} %outcome, 1
  %was_mine = icmp eq {_LONG} %holder, %me
  %is_mine = or i1 %is_taken, %was_mine
  br i1 %is_mine, label %done, label %wait
wait:
  %status = call i32 @{_YIELD}()
  br label %try
done:
  ret i1 %is_taken
}}

define weak_odr i1 @smelt_end_turn(i64 %address, i1 %is_taken) {{
  %lock = inttoptr i64 %address to ptr
  br i1 %is_taken, label %release, label %done
release:
  store atomic {_LONG} 0, ptr %lock release, align 8
  br label %done
done:
  ret i1 %is_taken
}}
"""

take_turn = routine(_ROUTINES, "smelt_take_turn", types.boolean(types.int64))
end_turn = routine(_ROUTINES, "smelt_end_turn", types.boolean(types.int64, types.boolean))

_take = numba.njit(nogil=True)(lambda lock: take_turn(lock))
_end = numba.njit(lambda lock, is_taken: end_turn(lock, is_taken))


def share_with_native_code(turns: Turns) -> None:
    """From now on, Python too takes the lock in the word."""
    word = turns.word

    @contextmanager
    def turn(python_lock: AbstractContextManager[Any]) -> Iterator[None]:
        with python_lock:
            is_taken = _take(address_of(word))
            try:
                yield
            finally:
                _end(address_of(word), is_taken)

    with turns():
        turns.native = turn
