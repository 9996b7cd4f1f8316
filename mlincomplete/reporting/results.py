"""The current results of a results directory, grouped into comparable runs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mlincomplete.experiments.protocols import GROUP_TITLES, get_group_title
from mlincomplete.experiments.records import RunRecord, RunResult
from mlincomplete.experiments.store import ResultStore
from mlincomplete.experiments.study import require_names
from mlincomplete.support.errors import DataError
from mlincomplete.support.logging import format_count, format_list, log
from mlincomplete.support.parameters import format_parameter

type ResultKey = tuple[float | None, str, str]  # rate, data set name, method label


@dataclass(frozen=True, eq=False)
class ProtocolGroup:
    """The finished runs of the protocols that share test rows. The list properties are sorted."""

    name: str
    runs: dict[ResultKey, tuple[RunRecord, RunResult]]

    @property
    def title(self) -> str:
        return get_group_title(self.name)

    @cached_property
    def rates(self) -> list[float | None]:
        return sorted({rate for rate, _, _ in self.runs}, key=lambda rate: rate or 0)

    @cached_property
    def dataset_names(self) -> list[str]:
        return sorted({name for _, name, _ in self.runs})

    @cached_property
    def method_labels(self) -> list[str]:
        return sorted({name for _, _, name in self.runs})

    @property
    def primary_metric(self) -> str:
        """The most common primary metric; `overall` only if every data set has complete ground truth."""
        counts = Counter(result.primary_metric for _, result in self.runs.values())
        return min(counts, key=lambda name: (name == "overall", -counts[name], name))

    def get_fold_values(self, result_key: ResultKey, metric: str) -> list[float | None]:
        """Return the metric's value in each fold, or an empty list if there is no such run."""
        return self.runs[result_key][1].metrics.get(metric, []) if result_key in self.runs else []


def load_results(
    directory: str | Path,
    dataset_names: Sequence[str] = (),
    methods: Sequence[str] = (),
    rates: Sequence[float] = (),
    version: str | None = None,
) -> list[ProtocolGroup]:
    """Load the given data sets, methods and rates, by default all. Log a warning about excluded runs.

    version: only runs of this result version are loaded; by default, that of the newest grid.
    """
    store = ResultStore(directory)
    grids = store.read_grids()
    versions = list(dict.fromkeys(grid.version for grid in grids))
    require_names("results_version", [version] if version else [], versions)
    version = version or next(iter(versions), None)
    for other_version in (name for name in versions if name != version):
        log.warning(
            "Excluded the runs of mlincomplete %s, whose folds or methods differ; `report %s` shows them.",
            other_version,
            format_parameter("results_version", other_version),
        )
    records, superseded = _partition_records(grid.records for grid in grids if grid.version == version)
    require_names("set", dataset_names, sorted({record.dataset_name for record in records}))
    require_names(
        "method", methods, sorted({name for record in records for name in (record.method, record.method_label)})
    )
    available_rates = sorted({record.rate for record in records if record.rate is not None})
    require_names("remove_rate", [f"{rate:g}" for rate in rates], [f"{rate:g}" for rate in available_rates])

    def is_requested(record: RunRecord) -> bool:
        matches_method = record.method in methods or record.method_label in methods
        matches_dataset = not dataset_names or record.dataset_name in dataset_names
        return matches_dataset and (not methods or matches_method) and (not rates or record.rate in rates)

    groups = {
        name: ProtocolGroup(name, {}) for name in (*GROUP_TITLES, *sorted(record.group_name for record in records))
    }
    excluded = {
        "that a later study replaced (other data, folds, seed or settings)": [*filter(is_requested, superseded)]
    }
    fold_counts: dict[tuple[str, str], int] = {}
    for record in filter(is_requested, records):
        result = store.read_result(record.key)
        if result is None or result.error is not None:
            excluded.setdefault("not yet finished" if result is None else "that failed", []).append(record)
        elif fold_counts.setdefault((record.dataset_name, record.group_name), result.fold_count) != result.fold_count:
            raise DataError(
                f"{directory} is damaged: runs on {record.dataset_name} "
                "differ in their fold counts; use a new directory"
            )
        else:
            groups[record.group_name].runs[record.rate, record.dataset_name, record.method_label] = record, result
    for reason, runs in excluded.items():
        if runs:
            log.warning(
                "Excluded %s %s: %s.", format_count(len(runs), "run"), reason, format_list([*map(str, runs)], 3)
            )
    if not fold_counts:
        raise DataError(f"{directory} holds no finished run; run the study with `mlinc experiment -o {directory}`")
    return [group for group in groups.values() if group.runs]


def _partition_records(grids: Iterable[list[RunRecord]]) -> tuple[list[RunRecord], list[RunRecord]]:
    """Return the current records, and those superseded by a newer grid that reuses their names."""
    known_identities: dict[tuple[str, ...], str] = {}
    current: dict[tuple[object, ...], RunRecord] = {}
    superseded: dict[RunRecord, None] = {}
    for record in (record for grid in grids for record in grid):
        identities = {
            (record.dataset_name,): record.data_digest,
            (record.dataset_name, record.group_name): record.split_digest,
            (record.dataset_name, record.group_name, record.method_label): record.settings,
        }
        if all(known_identities.get(names, identity) == identity for names, identity in identities.items()):
            known_identities.update(identities)
            current.setdefault((record.dataset_name, record.group_name, record.method_label, record.rate), record)
        else:
            superseded[record] = None
    return list(current.values()), list(superseded)
