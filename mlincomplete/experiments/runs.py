"""A run: every fold of one method on one data set, under one protocol and rate."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from weakref import WeakKeyDictionary

from mlincomplete import __version__
from mlincomplete.dataset.dataset import Dataset
from mlincomplete.dataset.hashing import compute_content_digest
from mlincomplete.dataset.splits import SPLIT_VERSION
from mlincomplete.evaluation.metrics import METRICS, MetricResults
from mlincomplete.experiments.protocol_folds import Sampling, measure_protocol
from mlincomplete.experiments.records import RunResult, compute_digest
from mlincomplete.features.embeddings import SentenceEncoder
from mlincomplete.methods.fingerprint import compute_fingerprint
from mlincomplete.methods.options import serialise_settings
from mlincomplete.methods.registry import is_external_method
from mlincomplete.model.config import Decision, TrainingConfig
from mlincomplete.numerics.arrays import is_sparse
from mlincomplete.support.errors import DataError, MlincError
from mlincomplete.support.logging import escape_control_characters, suppress_logging

# Increment it when a built-in method, the feature encoding or a metric changes its results within a release.
LEARNING_VERSION = 3
# Options added since 0.1.0. `Run.settings` omits these defaults, so that the keys of 0.1.0 can still be derived.
ADDED_DEFAULTS = (("keep_rows", False),)

_source_fingerprints: WeakKeyDictionary[type, str] = WeakKeyDictionary()  # at this process's first use of each class


def get_result_version() -> str:
    """Return the version that is hashed into run keys. Runs of different versions are never reused or compared."""
    return f"{__version__}+{SPLIT_VERSION}.{LEARNING_VERSION}"


def compute_data_digest(data: Dataset) -> str:
    """Hash everything that can affect a result, including the order and types of the columns."""
    columns = [(column.name, column.kind, column.values) for column in data.columns]
    return compute_digest(
        [compute_content_digest(data), columns, data.label_names, dict(data.parents), is_sparse(data.features)]
    )


@dataclass(frozen=True)
class Run:
    """No field holds a name from the study, so renaming a data set or method does not change `key`."""

    data_digest: str
    protocol: str
    rate: float
    sampling: Sampling
    config: TrainingConfig
    decision: Decision
    version: str = field(default_factory=get_result_version)

    @cached_property
    def settings(self) -> str:
        """The method with every setting that has a value, as in `mlknn neighbours=5`."""
        embeddings = self.config.embeddings
        run_options = {
            "optimize": self.decision.optimize,
            "threshold": self.decision.threshold,
            "top_k": self.decision.top_k,
            "embeddings": embeddings and f"{embeddings}@{SentenceEncoder.resolve_name(embeddings).revision[:16]}",
        }
        values = [*serialise_settings(self.config.build_settings()).items(), *run_options.items()]
        values.sort(key=lambda pair: pair[0])
        assignments = [
            f"{name}={value}" for name, value in values if value is not None and (name, value) not in ADDED_DEFAULTS
        ]
        return escape_control_characters(" ".join([self.config.method, *assignments]))

    @cached_property
    def split_digest(self) -> str:
        """A digest that is equal for comparable runs."""
        parts = [self.data_digest, sorted(self.config.ignore), self.sampling.to_storage(), self.version]
        return compute_digest([*parts, *sorted(self.config.keep)])

    @cached_property
    def key(self) -> str:
        return compute_digest([self.split_digest, self.protocol, self.rate, self.settings])


def execute_run(run: Run, data: Dataset, jobs: int = 1) -> RunResult:
    """Execute every fold. An exception is returned as a failed result, so that other runs continue."""
    if run.version != get_result_version():
        return RunResult(
            error=f"a worker has mlincomplete {get_result_version()}; install {run.version} on every machine"
        )
    start_time = time.perf_counter()
    try:
        config = replace(run.config, jobs=jobs)
        if is_external_method(config.method):
            _require_planned_code(run)
        with suppress_logging():
            folds = measure_protocol(data, run.protocol, run.rate, run.sampling, config, run.decision)
    except MlincError as error:
        return RunResult(error=str(error))
    except (Exception, SystemExit) as error:
        return RunResult(error=f"{type(error).__name__}: {error}")
    return summarise_folds(folds, round(time.perf_counter() - start_time, 3))


def summarise_folds(folds: Sequence[MetricResults], seconds: float = 0.0) -> RunResult:
    primary_metrics = [fold.primary_metric for fold in folds]
    return RunResult(
        metrics={name: [fold.metrics[name] for fold in folds] for name in METRICS},
        primary_metric=max(primary_metrics, key=primary_metrics.count),
        seconds=seconds,
    )


def _require_planned_code(run: Run) -> None:
    """Raise DataError unless this process would execute the code of the external method that `run.key` hashes."""
    name = run.config.method
    estimator_type = type(run.config.build_settings().estimator)
    fingerprint = compute_fingerprint([name.partition(":")[0], estimator_type.__module__], {})
    first_fingerprint = _source_fingerprints.setdefault(estimator_type, fingerprint)
    if replace(run).settings != run.settings:  # the copy has no cached `settings`
        raise DataError(
            f"the code or a library of {name} changed since the study started, or differs on a worker; "
            "use the same version everywhere"
        )
    if first_fingerprint != fingerprint:
        raise DataError(f"{name} changed after this process imported it; restart the Dask workers or Python")
