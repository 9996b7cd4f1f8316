"""Training on shuffled mini-batches."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mlincomplete.nn.batches import BatchLoader
from mlincomplete.nn.losses import Loss
from mlincomplete.nn.network import Network, backpropagate, check_last_layer, make_divergence_error
from mlincomplete.nn.optimisers import AdamW
from mlincomplete.nn.targets import Targets
from mlincomplete.numerics.arrays import Array, Matrix
from mlincomplete.support.progress import track_progress

DIVERGENCE_SAMPLE_SIZE = 512


@dataclass(frozen=True)
class Schedule:
    """Training length and learning rate. Cosine decay takes the rate from `learning_rate` to 0."""

    epochs: int
    batch_size: int
    learning_rate: float
    cosine_decay: bool = False

    def compute_learning_rate(self, completed_fraction: float) -> float:
        """Return the learning rate after `completed_fraction` of the steps."""
        return self.learning_rate * ((1 + math.cos(math.pi * completed_fraction)) / 2 if self.cosine_decay else 1)


def train_network(
    network: Network,
    inputs: Matrix,
    targets: Targets,
    loss: Loss,
    optimiser: AdamW,
    schedule: Schedule,
    rng: np.random.Generator,
    row_indices: Array | None = None,
    should_stop: Callable[[], bool] | None = None,
) -> None:
    """Minimise the mean loss per row, updating `network` in place. All members receive the same batches.

    inputs: finite (rows, inputs), dense or CSR, of the network's dtype.
    row_indices: the rows to train on, or None for all.
    should_stop: called after each epoch.
    """
    row_indices = np.arange(inputs.shape[0]) if row_indices is None else row_indices
    loader = BatchLoader(inputs, schedule.batch_size)
    dtype = network.dtype
    step_count = schedule.epochs * math.ceil(len(row_indices) / loader.size)
    step = 0
    for parameter in network.parameters:
        parameter.allocate_gradient()
    for _ in track_progress(range(schedule.epochs), "Training", schedule.epochs):
        with np.errstate(all="ignore"):
            for batch_indices, batch in loader.iter_batches(rng.permutation(row_indices)):
                prepared = loss.prepare_targets(*targets.get_batch(batch_indices, 1 / loader.size, dtype))
                backpropagate(network.layers, loss, batch, prepared)
                optimiser.step(schedule.compute_learning_rate(step / step_count))
                step += 1
            optimiser.apply_deferred_updates()
            check_last_layer(network.layers[-1])
            if should_stop is not None and should_stop():
                break
    network.check_weights()


def compute_total_loss(network: Network, inputs: Matrix, targets: Targets, loss: Loss, row_indices: Array) -> Array:
    """Return each member's loss summed over `row_indices`, float64 (members,)."""
    total = np.zeros(len(network.parameters[0].values))
    for block in network.get_row_blocks(len(row_indices)):
        signs, weights = targets.get_batch(row_indices[block], 1, network.dtype)
        total += loss.compute_loss(network.compute_logits(inputs[row_indices[block]]), signs, weights).sum(axis=-1)
    return total


def make_divergence_check(
    network: Network, inputs: Matrix, targets: Targets, loss: Loss, row_indices: Array, epoch_count: int
) -> Callable[[], bool]:
    """Return a `should_stop` callback that raises DataError if the loss on a sample of `row_indices` has doubled.

    It checks the first epoch as well as the last, since early divergence can leave dead ReLUs and a moderate loss.
    """
    sample_indices = row_indices[:: math.ceil(len(row_indices) / DIVERGENCE_SAMPLE_SIZE)]
    epoch_counter = itertools.count(1)
    max_loss = 2 * compute_total_loss(network, inputs, targets, loss, sample_indices) + 1

    def check_divergence() -> bool:
        if (
            next(epoch_counter) in (1, epoch_count)
            and not (compute_total_loss(network, inputs, targets, loss, sample_indices) <= max_loss).all()
        ):
            raise make_divergence_error()
        return False

    return check_divergence
