"""Execute the runs of a study that its results directory lacks."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from mlincomplete.experiments import DEFAULT_WORKER_TIMEOUT_SECONDS
from mlincomplete.experiments.executors import run_locally, run_on_cluster
from mlincomplete.experiments.plan import plan_study
from mlincomplete.experiments.runs import get_result_version
from mlincomplete.experiments.store import Grid, ResultStore
from mlincomplete.experiments.study import Study
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import format_count, log
from mlincomplete.support.progress import track_progress


@dataclass(frozen=True)
class RunCounts:
    """The number of runs in each state."""

    reused_count: int
    finished_count: int
    failed_count: int


def run_study(
    study: Study,
    directory: str | Path,
    jobs: int = 1,
    scheduler: str | None = None,
    worker_timeout: float = DEFAULT_WORKER_TIMEOUT_SECONDS,
) -> RunCounts:
    """Store each result as soon as its run ends. Previously failed runs are retried.

    worker_timeout: the seconds for which the cluster at `scheduler` may have no worker.
    """
    plan = plan_study(study)
    store = ResultStore.create(directory)
    store.add_grid(Grid(plan.records, get_result_version()))
    runs = [run for run in plan.runs.values() if not _is_stored(store, run.key)]
    reused_count = len(plan.runs) - len(runs)
    failed_count = 0
    log.info("%s: %s already in %s, %s to do.", format_count(len(plan.runs), "run"), reused_count, directory, len(runs))
    if not runs:
        return RunCounts(reused_count, 0, 0)

    runs.sort(key=lambda run: -plan.datasets[run.data_digest].labels.size)  # largest first, for load balancing
    records_by_key = {record.key: record for record in plan.records}
    results = (
        run_on_cluster(runs, plan.datasets, scheduler, worker_timeout)
        if scheduler
        else run_locally(runs, plan.datasets, jobs)
    )
    with closing(results):
        for key, result in track_progress(results, "Runs", len(runs)):
            store.save_result(key, result)
            if result.error is not None:
                log.warning("%s failed: %s", records_by_key[key], result.error)
                failed_count += 1
    return RunCounts(reused_count, len(runs) - failed_count, failed_count)


def _is_stored(store: ResultStore, key: str) -> bool:
    try:
        result = store.read_result(key)
    except DataError:
        log.warning("The stored run %s is damaged, so it is run again.", key)
        return False
    return result is not None and result.error is None
