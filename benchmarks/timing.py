"""Timing and Markdown tables for the benchmarks."""

import time

from threadpoolctl import threadpool_limits


def measure_seconds(function, *arguments, time_limit=3, **options):
    """Return the minimum single-thread time of up to seven runs, stopping after `time_limit` seconds in total."""
    times = []
    with threadpool_limits(1):
        while len(times) < 7 and sum(times) < time_limit:
            start = time.perf_counter()
            function(*arguments, **options)
            times.append(time.perf_counter() - start)
    return min(times)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def print_row(*cells):
    print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else cell for cell in cells), "|", flush=True)
