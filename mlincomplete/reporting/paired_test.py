"""The permutation test between two evaluation files, or between two methods of a study."""

from pathlib import Path
from typing import Any

from mlincomplete.evaluation.permutation import DEFAULT_RESAMPLE_COUNT, run_permutation_test
from mlincomplete.evaluation.serialization import read_pairs
from mlincomplete.experiments.study import require_names
from mlincomplete.reporting.comparison import SIGNIFICANCE_LEVEL, compute_min_p_value, pair_by_dataset
from mlincomplete.support.errors import UsageError
from mlincomplete.support.logging import log
from mlincomplete.support.parameters import format_parameter


def compare_results(
    first: str | Path,
    second: str | Path,
    *,
    metric: str | None = None,
    alternative: str = "two-sided",
    resamples: int = DEFAULT_RESAMPLE_COUNT,
    results: str | Path | None = None,
    remove_rate: float | None = None,
    protocol: str | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Return the JSON of `mlinc permutation-test`.

    first, second: files from `evaluate --json`, or with `results`, the names of two methods in that directory.
    """
    require_names("alternative", [alternative], ("two-sided", "greater", "less"))
    if results:
        pairs = pair_by_dataset(results, str(first), str(second), metric, remove_rate, protocol)
    elif remove_rate is not None or protocol:
        raise UsageError(
            f"{format_parameter('remove_rate')} and {format_parameter('protocol')} choose a part of a study, "
            f"so they need {format_parameter('results')}"
        )
    else:
        pairs = read_pairs(str(first), str(second), metric)
    result = run_permutation_test(pairs.first - pairs.second, alternative, seed, resamples)
    if compute_min_p_value(result.pair_count, alternative) >= SIGNIFICANCE_LEVEL:
        log.warning(
            "With %d pairs no p-value can be below %g; use more %s.", result.pair_count, SIGNIFICANCE_LEVEL, pairs.unit
        )
    return {
        "p_value": result.p_value,
        "metric": pairs.metric,
        "first": float(pairs.first.mean()),
        "second": float(pairs.second.mean()),
        "difference": result.mean_difference,
        "alternative": alternative,
        "paired_by": pairs.unit,
        "pairs": result.pair_count,
        "exact": result.is_exact,
    }
