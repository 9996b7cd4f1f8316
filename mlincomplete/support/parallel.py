"""Parallel map over threads or processes.

BLAS always runs on one thread, because its thread count changes float32 sums. Results are independent of `jobs`
provided that the caller partitions and seeds its tasks identically for every value of `jobs`.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from functools import cache
from importlib import import_module
from typing import Any
lazy from concurrent.futures import ThreadPoolExecutor

lazy from joblib import Parallel, delayed, parallel_config
lazy from threadpoolctl import ThreadpoolController

from mlincomplete.support.parameters import enable_flag_spelling, uses_flag_spelling

PARENT_POLL_INTERVAL_SECONDS = 0.5


def count_available_cores() -> int:
    return os.process_cpu_count() or 1


@cache
def _get_threadpool_controller() -> Any:
    import_module("scipy.linalg")  # scipy bundles a second BLAS, and the controller sees only loaded libraries
    return ThreadpoolController()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, unless the environment already does, as it does under the command line."""
    is_limited = os.environ.get("OPENBLAS_NUM_THREADS") == "1"
    with nullcontext() if is_limited else _get_threadpool_controller().limit(limits=1, user_api="blas"):
        yield


def map_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item], jobs: int) -> Iterator[Result]:
    """Yield results in order. For tasks that release the GIL, such as BLAS and large numpy calls."""
    if jobs == 1:
        yield from map(function, items)
        return
    context = copy_context()
    pool = ThreadPoolExecutor(jobs)
    try:
        yield from pool.map(lambda item: context.copy().run(function, item), items)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _exit_with_parent(parent_pid: int) -> None:
    """Ignore SIGINT, which the parent handles, and exit if the parent is killed before it can stop its workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def poll_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(PARENT_POLL_INTERVAL_SECONDS)
        os._exit(1)

    threading.Thread(target=poll_parent, daemon=True).start()


def _run_task[Item, Result](function: Callable[[Item], Result], item: Item, uses_flags: bool) -> Result:
    """Call `function` with the parent's parameter spelling: worker processes do not inherit context variables."""
    with enable_flag_spelling() if uses_flags else nullcontext():
        return function(item)


def map_processes[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int, ordered: bool = True
) -> Iterator[Result]:
    """Yield results from worker processes. For tasks that hold the GIL; workers start once and are reused."""
    if jobs == 1:
        return map(function, items)
    uses_flags = uses_flag_spelling()
    with parallel_config("loky", inner_max_num_threads=1, initializer=_exit_with_parent, initargs=(os.getpid(),)):
        pool = Parallel(jobs, batch_size=1, return_as="generator" if ordered else "generator_unordered")
        return pool(delayed(_run_task)(function, item, uses_flags) for item in items)
