"""Run-time support routines that generated code calls, written in LLVM IR."""

import time

from torchsmelt.backend.vector.running.frame import HEAP_HEADER, FrameSlot

ROUTINES = {
    "allocate": f"""
declare i32 @posix_memalign(ptr, i64, i64)

define internal ptr @allocate(ptr %frame, i64 %size) #0 {{
  %place = alloca ptr
  %total = add i64 %size, {HEAP_HEADER}
  %status = call i32 @posix_memalign(ptr %place, i64 {HEAP_HEADER}, i64 %total)
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %refuse, label %link
link:
  %block = load ptr, ptr %place
  %heap = getelementptr i64, ptr %frame, i64 {FrameSlot.HEAP}
  %next = load ptr, ptr %heap
  %size_field = getelementptr i64, ptr %block, i64 1
  store ptr %next, ptr %block
  store i64 %size, ptr %size_field
  store ptr %block, ptr %heap
  %data = getelementptr i8, ptr %block, i64 {HEAP_HEADER}
  ret ptr %data
refuse:
  ret ptr null
}}
""",
    # Searching the live blocks makes it harmless to free twice, or to free an argument.
    "release": f"""
declare void @free(ptr)

define internal void @release(ptr %frame, ptr %data) #0 {{
start:
  %heap = getelementptr i64, ptr %frame, i64 {FrameSlot.HEAP}
  %wanted = getelementptr i8, ptr %data, i64 -{HEAP_HEADER}
  br label %follow
follow:
  %link = phi ptr [%heap, %start], [%block, %compare]
  %block = load ptr, ptr %link
  %ended = icmp eq ptr %block, null
  br i1 %ended, label %done, label %compare
compare:
  %found = icmp eq ptr %block, %wanted
  br i1 %found, label %unlink, label %follow
unlink:
  %next = load ptr, ptr %block
  store ptr %next, ptr %link
  call void @free(ptr %block)
  br label %done
done:
  ret void
}}
""",
    # A launch takes the time off its timer before it starts, and adds the time when it has ended.
    "time_launch": f"""
declare i32 @clock_gettime(i32, ptr)

define internal void @time_launch(ptr %frame, i64 %launch, i64 %ended) #0 {{
  %time = alloca <2 x i64>
  %slot = getelementptr i64, ptr %frame, i64 {FrameSlot.TIMERS}
  %timers = load ptr, ptr %slot
  %wanted = icmp ne ptr %timers, null
  br i1 %wanted, label %measure, label %done
measure:
  %status = call i32 @clock_gettime(i32 {time.CLOCK_MONOTONIC}, ptr %time)
  %parts = load <2 x i64>, ptr %time
  %scaled = mul <2 x i64> %parts, <i64 1000000000, i64 1>
  %now = call i64 @llvm.vector.reduce.add(<2 x i64> %scaled)
  %is_end = trunc i64 %ended to i1
  %negated = sub i64 0, %now
  %change = select i1 %is_end, i64 %now, i64 %negated
  %nanoseconds = getelementptr [2 x i64], ptr %timers, i64 %launch, i64 0
  %calls = getelementptr [2 x i64], ptr %timers, i64 %launch, i64 1
  %old_time = atomicrmw add ptr %nanoseconds, i64 %change monotonic
  %old_calls = atomicrmw add ptr %calls, i64 %ended monotonic
  br label %done
done:
  ret void
}}
""",
}
