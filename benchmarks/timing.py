"""Time and memory of one call. Standard library only: the peers' environment imports it."""

import math
import re
import time
from pathlib import Path

MOST_REPEATS = 100


def best_time(call, budget=2.0, least_repeats=3):
    """The shortest time in seconds, over as many repeats as fit in `budget` seconds."""
    times = []
    while len(times) < least_repeats or (sum(times) < budget and len(times) < MOST_REPEATS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def with_peak_memory(call):
    """The call's result, and the most resident bytes that it added (NaN except on Linux)."""
    try:
        Path("/proc/self/clear_refs").write_text("5")  # resets this process's high-water mark
    except OSError:
        return call(), math.nan
    before = _high_water_mark()
    return call(), _high_water_mark() - before


def _high_water_mark():
    return 1024 * int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1])
