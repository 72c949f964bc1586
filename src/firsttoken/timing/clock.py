"""The two clocks: one for intervals, and one that places a stream's start in the trace."""

import time

now = time.perf_counter
wall_ns = time.time_ns
