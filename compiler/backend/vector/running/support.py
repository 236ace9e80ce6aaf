"""Run-time support routines that generated code calls, written in LLVM IR."""

import time

from torchsmelt.backend.vector.running.frame import HEAP_HEADER, SPARE_SIZES, FrameSlot

# A block that may be kept has a power of two of room, and serves any size that rounds up to that.
_SPARES = f"""
  %spares_slot = getelementptr i64, ptr %frame, i64 {FrameSlot.SPARES}
  %spares = load ptr, ptr %spares_slot
  %keeps = icmp ne ptr %spares, null
  %excess = sub i64 %size, {SPARE_SIZES.start}
  %is_worth = icmp ult i64 %excess, {len(SPARE_SIZES)}
  %is_kept = and i1 %keeps, %is_worth
"""

ROUTINES = {
    "allocate": f"""
declare i32 @posix_memalign(ptr, i64, i64)

define internal i64 @room_for(i64 %size) #0 {{
  %last = sub i64 %size, 1
  %zeros = call i64 @llvm.ctlz(i64 %last, i1 false)
  %highest = lshr i64 -1, %zeros
  %room = add i64 %highest, 1
  ret i64 %room
}}

define internal ptr @take_spare(ptr %list, i64 %room) #0 {{
start:
  br label %follow
follow:
  %link = phi ptr [%list, %start], [%block, %compare]
  %block = load ptr, ptr %link
  %ended = icmp eq ptr %block, null
  br i1 %ended, label %done, label %compare
compare:
  %size_field = getelementptr i64, ptr %block, i64 1
  %size = load i64, ptr %size_field
  %its_room = call i64 @room_for(i64 %size)
  %fits = icmp eq i64 %its_room, %room
  br i1 %fits, label %unlink, label %follow
unlink:
  %next = load ptr, ptr %block
  store ptr %next, ptr %link
  br label %done
done:
  ret ptr %block
}}

define internal ptr @allocate(ptr %frame, i64 %size) #0 {{
start:
  %place = alloca ptr
  {_SPARES}
  br i1 %is_kept, label %try_recent, label %fresh
try_recent:
  %rounded = call i64 @room_for(i64 %size)
  %recent = call ptr @take_spare(ptr %spares, i64 %rounded)
  store ptr %recent, ptr %place
  %lacks_recent = icmp eq ptr %recent, null
  br i1 %lacks_recent, label %try_older, label %link
try_older:
  %older_list = getelementptr i64, ptr %spares, i64 1
  %older = call ptr @take_spare(ptr %older_list, i64 %rounded)
  store ptr %older, ptr %place
  %lacks_older = icmp eq ptr %older, null
  br i1 %lacks_older, label %fresh, label %link
fresh:
  %room = phi i64 [%size, %start], [%rounded, %try_older]
  %total = add i64 %room, {HEAP_HEADER}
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
  %size_field = getelementptr i64, ptr %block, i64 1
  %size = load i64, ptr %size_field
  {_SPARES}
  br i1 %is_kept, label %keep, label %free
keep:
  %recent = load ptr, ptr %spares
  store ptr %recent, ptr %block
  store ptr %block, ptr %spares
  br label %done
free:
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
