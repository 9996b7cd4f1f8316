"""WIN, after Whiting and Ventura. The rule for its targets is our reconstruction, not theirs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlincomplete.methods.base import TrainingSet
from mlincomplete.methods.neural.online_base import OnlineNetworkMethod, OnlineNetworkSettings
from mlincomplete.nn.network import Network
from mlincomplete.nn.online_training import TrainingJob
from mlincomplete.nn.targets import Targets
from mlincomplete.numerics.arrays import POSITIVE, UNKNOWN, Array, iter_row_blocks
from mlincomplete.support.progress import ProgressCallback

TARGET_UPDATE_INTERVAL = 10
BANDWIDTH_NEIGHBOUR_RANK = 10  # the kernel bandwidth is the median distance to this neighbour
MAX_REFERENCE_ROWS = 2500  # above this, the reference rows are subsampled


class Win(OnlineNetworkMethod[OnlineNetworkSettings]):
    """Our reconstruction of WIN: an unknown label starts as negative, then gets a target from similar rows."""

    settings_type = OnlineNetworkSettings
    masks_unknown = False

    def get_training_labels(self, data: TrainingSet) -> Array:
        return data.labels

    def select_training_rows(self, labels: Array) -> Array:
        return np.arange(len(labels))

    def run_epochs(self, jobs: Sequence[TrainingJob], epoch_count: int, report_progress: ProgressCallback) -> None:
        observed_targets = [job.targets for job in jobs]
        jobs = [
            replace(job, targets=Targets((targets.values == POSITIVE).astype(np.float32), targets.weights))
            for job, targets in zip(jobs, observed_targets)
        ]
        for completed_epochs in range(0, epoch_count, TARGET_UPDATE_INTERVAL):
            if completed_epochs:
                for job, targets in zip(jobs, observed_targets):
                    update_soft_targets(job, targets.values)
            super().run_epochs(jobs, min(TARGET_UPDATE_INTERVAL, epoch_count - completed_epochs), report_progress)


def update_soft_targets(job: TrainingJob, labels: Array) -> None:
    """Set the targets of unknown cells to a Parzen-window estimate, over hidden activations, of being positive.

    A label's estimate is its kernel sum over the other rows where it is a known positive, divided by the row's
    largest such sum.
    """
    reference_rows = np.flatnonzero(labels.max(axis=1) == POSITIVE)
    queries = np.flatnonzero(labels.min(axis=1) == UNKNOWN)
    if len(reference_rows) < 2 or not len(queries):
        return
    if len(reference_rows) > MAX_REFERENCE_ROWS:
        reference_rows = np.sort(job.rng.choice(reference_rows, MAX_REFERENCE_ROWS, replace=False))
    positive_weights = (labels[reference_rows] == POSITIVE).astype(np.float32)
    if job.targets.weights is not None:
        positive_weights *= job.targets.weights[reference_rows]
    encoder = Network(*job.network.layers[:2])
    points = encoder.compute_logits(job.inputs[reference_rows])[0]
    variance = _estimate_kernel_variance(points, reference_rows)
    for block in iter_row_blocks(len(queries), max(len(reference_rows), points.shape[1], labels.shape[1]), 1 << 18):
        row_indices = queries[block]
        kernel = _compute_squared_distances(
            encoder.compute_logits(job.inputs[row_indices])[0], row_indices, points, reference_rows
        )
        kernel -= kernel.min(axis=1, keepdims=True)
        kernel *= -0.5 / variance
        sums = (
            np.exp(np.maximum(kernel, -60, out=kernel), out=kernel) @ positive_weights
        )  # the floor keeps denormals out
        estimates = sums / sums.max(axis=1, keepdims=True)
        job.targets.values[row_indices] = np.where(labels[row_indices] == UNKNOWN, estimates, labels[row_indices])


def _estimate_kernel_variance(points: Array, row_indices: Array) -> float:
    neighbour_index = min(BANDWIDTH_NEIGHBOUR_RANK, len(points) - 1) - 1
    distances = [
        np.partition(
            _compute_squared_distances(points[block], row_indices[block], points, row_indices), neighbour_index
        )[:, neighbour_index].copy()
        for block in iter_row_blocks(len(points), len(points), 1 << 18)
    ]
    return max(float(np.median(np.sqrt(np.maximum(np.concatenate(distances), 0)))) ** 2, 1e-12)


def _compute_squared_distances(queries: Array, query_rows: Array, points: Array, point_rows: Array) -> Array:
    """Return (queries, points), infinite between a row and itself."""
    centre = points.mean(axis=0)  # centring avoids float32 cancellation between similar activations
    queries = queries - centre
    points = points - centre
    distances = (-2 * queries) @ points.T
    distances += np.vecdot(points, points)
    distances += np.vecdot(queries, queries)[:, None]
    distances[query_rows[:, None] == point_rows] = np.inf
    return distances
