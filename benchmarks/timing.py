"""Timing several engines in turns, so that the machine's drift falls on all alike."""

import statistics
import time
from collections.abc import Callable, Mapping

ROUNDS = 5
_TURN_SECONDS = 0.25


def one_turn(run: Callable[[], object]) -> float:
    time.sleep(_TURN_SECONDS)  # The threads of the engine before this one must stop spinning.
    run()
    times: list[float] = []
    while len(times) < 3 or sum(times) < _TURN_SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def in_turns(runs: Mapping[str, Callable[[], object]], rounds: int = ROUNDS) -> dict[str, float]:
    """Each engine's seconds a call: the median of its best turn."""
    turns = [{name: one_turn(run) for name, run in runs.items()} for _ in range(rounds)]
    return {name: min(turn[name] for turn in turns) for name in runs}
