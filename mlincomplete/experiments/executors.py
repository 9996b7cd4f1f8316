"""Execute runs in local processes or on a Dask cluster."""

import logging
import pickle
import time
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from importlib import import_module
from importlib.util import find_spec
from typing import Any

lazy import dask.config
lazy from distributed import Client, KilledWorker, as_completed
lazy from distributed.comm.addressing import get_address_host_port
lazy from threadpoolctl import threadpool_limits

from mlincomplete.dataset.dataset import Dataset
from mlincomplete.experiments.records import RunResult
from mlincomplete.experiments.runs import Run, execute_run
from mlincomplete.support.errors import DataError, UsageError
from mlincomplete.support.logging import format_count, log
from mlincomplete.support.parallel import map_processes
from mlincomplete.support.parameters import format_parameter

RESULT_POLL_INTERVAL_SECONDS = 0.02
WORKER_POLL_INTERVAL_SECONDS = 1.0
DASK_CONFIG = {
    "distributed.admin.large-graph-warning-threshold": "1 TB",  # data sets are put in the graph on purpose
    "distributed.comm.timeouts.connect": "10s",
}


type RunResultIterator = Generator[tuple[str, RunResult]]  # (run key, result), in order of completion


def run_locally(runs: Sequence[Run], datasets: Mapping[str, Dataset], jobs: int) -> RunResultIterator:
    """Execute `runs` on this machine. `datasets` is indexed by data digest."""
    if jobs == 1 or len(runs) == 1:
        yield from ((run.key, execute_run(run, datasets[run.data_digest], jobs)) for run in runs)
        return
    pending = {run.key: run for run in runs}
    worker_count = min(jobs, len(runs))
    is_isolated = False
    while pending:
        # A worker crash breaks the pool without identifying the run, so the oldest run is then retried in isolation.
        batch = list(pending.values())[: 1 if is_isolated else None]
        try:
            for key, result in map_processes(
                _execute_task, [(run, datasets[run.data_digest]) for run in batch], worker_count, False
            ):
                del pending[key]
                yield key, result
        except BrokenExecutor:
            if is_isolated:
                del pending[batch[0].key]
                yield batch[0].key, RunResult(error="its process was killed, possibly out of memory")
        is_isolated = not is_isolated


def _execute_task(task: tuple[Run, Dataset]) -> tuple[str, RunResult]:
    return task[0].key, execute_run(*task)


def run_on_cluster(
    runs: Sequence[Run], datasets: Mapping[str, Dataset], address: str, worker_timeout: float
) -> RunResultIterator:
    """Execute `runs` on a Dask cluster, which needs no shared disk. `datasets` is indexed by data digest."""
    if find_spec("distributed") is None:
        raise UsageError(f"{format_parameter('scheduler')} needs Dask: pip install 'dask[distributed]'")

    with dask.config.set(DASK_CONFIG), _connect_client(address) as client:
        # Scattered data is lost with its worker, whereas the scheduler retains task arguments and can resend them.
        dataset_futures = {
            name: client.submit(pickle.loads, pickle.dumps(datasets[name]), key=f"data-{name}")
            for name in dict.fromkeys(run.data_digest for run in runs)
        }
        keys_by_future = {
            client.submit(
                _execute_pickled_run, pickle.dumps(run), dataset_futures[run.data_digest], pure=False
            ): run.key
            for run in runs
        }
        completed = as_completed(keys_by_future, loop=client.loop)
        try:
            for pending_count in range(len(runs), 0, -1):
                if not _wait_for_result(client, completed, address, worker_timeout):
                    raise DataError(
                        f"{address} had no worker for {worker_timeout:g} s, with {format_count(pending_count, 'run')} "
                        "to do; finished runs are kept, so start a worker and run this again, "
                        f"or raise {format_parameter('worker_timeout')}"
                    )
                future = next(completed)
                yield keys_by_future[future], _get_result(future)
        except CancelledError, OSError:
            raise DataError(f"lost the scheduler at {address}; finished runs are kept, so run this again") from None


def _wait_for_result(client: Any, completed: Any, address: str, worker_timeout: float) -> bool:
    """Return True when `completed` has a result, or False after `worker_timeout` consecutive seconds with no worker."""
    deadline = None
    next_poll_time = time.monotonic() + WORKER_POLL_INTERVAL_SECONDS
    while not completed.has_ready():
        time.sleep(RESULT_POLL_INTERVAL_SECONDS)
        if (now := time.monotonic()) < next_poll_time:
            continue
        next_poll_time = now + WORKER_POLL_INTERVAL_SECONDS
        if client.status != "running":
            raise ConnectionError(f"the client's status is {client.status}")
        if client.nthreads():
            deadline = None
        elif deadline is None:
            log.warning("%s has no worker; waiting up to %g s for one.", address, worker_timeout)
            deadline = now + worker_timeout
        elif now >= deadline:
            return False
    return True


def _connect_client(address: str) -> Any:
    try:
        if not 0 < get_address_host_port(address, strict=False)[1] < 1 << 16:
            raise ValueError
    except ValueError, NotImplementedError:
        raise UsageError(
            f"{format_parameter('scheduler')} takes an address such as tcp://HOST:8786, not {address!r}"
        ) from None
    # These log a traceback for a lost connection. Importing distributed resets their levels, so this must follow it.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        return Client(address, set_as_default=False)
    except (OSError, RuntimeError) as error:
        raise DataError(
            f"no Dask scheduler answers at {address} ({error}); check {format_parameter('scheduler')}"
        ) from None


def _execute_pickled_run(pickled_run: bytes, data: Dataset) -> RunResult:
    """The run is pickled so that Dask does not traverse its fields for tasks."""
    import_module("scipy.linalg")  # load scipy's own BLAS, so that the limit covers it
    threadpool_limits(1)  # never restored, since other runs share the process
    return execute_run(pickle.loads(pickled_run), data)


def _get_result(future: Any) -> RunResult:
    try:
        return future.result()
    except KilledWorker:
        return RunResult(error="several workers died while running it, possibly out of memory")
    except CancelledError, OSError:
        raise
    except Exception as error:
        return RunResult(error=f"a worker could not start it ({error}); install mlincomplete on every machine")
