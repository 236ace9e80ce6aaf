"""Ctrl-C, and other signals, while machine code runs.

Python runs a signal's handler only on the main thread, and only when asked to. So code that runs
for long asks, several times a second. If the handler returns, the call goes on. If it raises, its
exception is kept here, and the code returns with the error `INTERRUPTED`.
"""

import ctypes
import os
import threading
from contextlib import suppress
from typing import NoReturn

import llvmlite.binding as llvm
from numba import types
from numba.extending import overload

from torchsmelt.dialects.kernel.algorithms import interrupted as interrupted
from torchsmelt.runtime.errors import RunError
from torchsmelt.runtime.library import routine

INTERRUPTED = -1

_CLOCK = "_timespec64_get" if os.name == "nt" else "timespec_get"
_LONG = f"i{8 * ctypes.sizeof(ctypes.c_long)}"

_watch = (ctypes.c_size_t * 7)(threading.main_thread().ident or 0)
"""The main thread, the last tick, a kept exception's type, value and traceback, and a `Py_tss_t`.

Under that key, a thread that helps with a call may keep the address of the call's error code.
"""

ctypes.pythonapi.PyThread_tss_create(ctypes.byref(_watch, 5 * ctypes.sizeof(ctypes.c_size_t)))
llvm.add_symbol("smelt_watch", ctypes.addressof(_watch))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _watch.__setitem__(0, threading.get_ident()))

# Another thread may keep the GIL for 5 ms, so it is taken only once in a tick of 2^27 ns.
INTERRUPTED_ROUTINE = f"""
@smelt_watch = external global [7 x i64]
declare i32 @{_CLOCK}(ptr, i32)
declare {_LONG} @PyThread_get_thread_ident()
declare ptr @PyThread_tss_get(ptr)
declare i32 @PyThread_tss_set(ptr, ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()
declare void @PyErr_Fetch(ptr, ptr, ptr)

define weak_odr i1 @smelt_interrupted() nounwind noinline optnone {{
  %time = alloca {{i64, i32}}
  %tick_field = getelementptr i64, ptr @smelt_watch, i64 1
  %type_field = getelementptr i64, ptr @smelt_watch, i64 2
  %value_field = getelementptr i64, ptr @smelt_watch, i64 3
  %traceback_field = getelementptr i64, ptr @smelt_watch, i64 4
  %me = call {_LONG} @PyThread_get_thread_ident()
  %main = load {_LONG}, ptr @smelt_watch
  %is_main = icmp eq {_LONG} %me, %main
  br i1 %is_main, label %recall, label %helper
helper:
  %key = getelementptr i64, ptr @smelt_watch, i64 5
  %error = call ptr @PyThread_tss_get(ptr %key)
  %is_helping = icmp ne ptr %error, null
  br i1 %is_helping, label %follow, label %no
follow:
  %code = load atomic i64, ptr %error seq_cst, align 8
  %must_stop = icmp eq i64 %code, {INTERRUPTED}
  ret i1 %must_stop
recall:
  %kept = load ptr, ptr %type_field
  %is_kept = icmp ne ptr %kept, null
  br i1 %is_kept, label %yes, label %measure
measure:
  %base = call i32 @{_CLOCK}(ptr %time, i32 1)
  %now = load {{i64, i32}}, ptr %time
  %seconds = extractvalue {{i64, i32}} %now, 0
  %nanoseconds = extractvalue {{i64, i32}} %now, 1
  %whole = shl i64 %seconds, 3
  %narrow_part = lshr i32 %nanoseconds, 27
  %part = zext i32 %narrow_part to i64
  %tick = or i64 %whole, %part
  %latest = load i64, ptr %tick_field
  %is_due = icmp ne i64 %tick, %latest
  br i1 %is_due, label %handle, label %no
handle:
  store i64 %tick, ptr %tick_field
  %gil = call i32 @PyGILState_Ensure()
  %status = call i32 @PyErr_CheckSignals()
  call void @PyErr_Fetch(ptr %type_field, ptr %value_field, ptr %traceback_field)
  call void @PyGILState_Release(i32 %gil)
  %has_raised = icmp ne i32 %status, 0
  ret i1 %has_raised
yes:
  ret i1 true
no:
  ret i1 false
}}

; Has `smelt_interrupted` on this thread follow an error code. It gives the one followed before.
define weak_odr ptr @smelt_follow(ptr %error) nounwind noinline optnone {{
  %key = getelementptr i64, ptr @smelt_watch, i64 5
  %before = call ptr @PyThread_tss_get(ptr %key)
  %status = call i32 @PyThread_tss_set(ptr %key, ptr %error)
  ret ptr %before
}}
"""

_restore = ctypes.PYFUNCTYPE(None, *[ctypes.c_size_t] * 3)(("PyErr_Restore", ctypes.pythonapi))


def forget_interruption() -> None:
    """For a call that a second signal ends first. Else the next call would get the exception."""
    with suppress(BaseException):
        raise_interruption()


def raise_interruption() -> NoReturn:
    """Raise what the signal's handler raised."""
    kept, _watch[2:5] = _watch[2:5], [0, 0, 0]
    _restore(*kept)
    raise RunError("the call was interrupted")


_interrupted = routine(INTERRUPTED_ROUTINE, "smelt_interrupted", types.boolean())
overload(interrupted)(lambda: lambda: _interrupted())
