"""Online SGD (one update per row) for several networks at once.

The cost of a one-row step is mostly numpy call overhead, which batching the networks amortises. Each network's
result is bit-identical whichever others are batched with it.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

import numpy as np

from mlincomplete.nn.batches import Batch, BatchLoader
from mlincomplete.nn.layers import GroupedDense, InputDense, Layer
from mlincomplete.nn.losses import Loss
from mlincomplete.nn.network import Network, backpropagate, check_last_layer
from mlincomplete.nn.online_layers import (
    BLOCK_SIZE,
    BlockInput,
    DecayingOnlineDense,
    DeferredWeights,
    OnlineDense,
    OnlineGroupedDense,
    OnlineLayer,
)
from mlincomplete.nn.targets import Targets
from mlincomplete.numerics.arrays import Array, Matrix
from mlincomplete.support.progress import ProgressCallback

CACHE_BYTES = 800_000  # batching is faster only while the working arrays fit in the per-core cache
type OnlineLayers = tuple[BlockInput, Layer, OnlineLayer]


@dataclass(frozen=True, eq=False)
class TrainingJob:
    """A one-member network (an `InputDense`, an activation and an output layer) and its training data.

    inputs: finite (rows, inputs), dense or CSR. offset: (inputs,), see `DeferredWeights`.
    row_indices: the rows to train on, which `rng` shuffles for each epoch.
    """

    network: Network
    inputs: Matrix
    offset: Array
    targets: Targets
    row_indices: Array
    rng: np.random.Generator


def train_online(
    jobs: Sequence[TrainingJob],
    loss: Loss,
    epoch_count: int,
    learning_rate: float,
    weight_decay: float,
    report_progress: ProgressCallback,
) -> None:
    """For each row, w <- w - learning_rate * gradient - weight_decay * w, biases included.

    Adjacent `jobs` are batched if their output layers have the same shape. `report_progress` is called after
    each epoch with the number of jobs that completed it.
    """
    for group in _group_jobs(jobs):
        trainer = BatchedOnlineTrainer(group, loss, learning_rate, 1 - weight_decay)
        with np.errstate(all="ignore"):
            for _ in range(epoch_count):
                trainer.run_epoch()
                report_progress(len(group))
            trainer.store_weights()


def _group_jobs(jobs: Sequence[TrainingJob]) -> list[list[TrainingJob]]:
    groups: list[list[TrainingJob]] = []
    last_shape = None
    for job in jobs:
        _, hidden_biases, weights, _ = (parameter.values for parameter in job.network.parameters)
        max_group_size = CACHE_BYTES // (weights.nbytes + BLOCK_SIZE * hidden_biases.nbytes)
        if weights.shape != last_shape or len(groups[-1]) >= max_group_size:
            groups.append([])
        groups[-1].append(job)
        last_shape = weights.shape
    return groups


class BatchedOnlineTrainer:
    """Trains several jobs as the members of one network."""

    def __init__(self, jobs: Sequence[TrainingJob], loss: Loss, learning_rate: float, decay_factor: float) -> None:
        self.jobs = jobs
        self.loss = loss
        self.learning_rate = learning_rate
        self.decay_factor = decay_factor
        self.loaders = [BatchLoader(job.inputs, BLOCK_SIZE) for job in jobs]
        self.first_layers = [
            DeferredWeights(_get_first_layer(job.network), job.inputs, job.offset, decay_factor) for job in jobs
        ]
        first_layer, activation, last_layer = jobs[0].network.layers
        member_count = len(jobs)
        hidden_count = first_layer.parameters[1].values.shape[-1]
        dtype = jobs[0].network.dtype
        self.coefficients = np.zeros((member_count, BLOCK_SIZE, BLOCK_SIZE), dtype)
        self.buffer = np.zeros((member_count, BLOCK_SIZE, hidden_count), dtype)
        self.weights, self.biases = (
            np.concatenate([job.network.parameters[index].values for job in jobs]) for index in (2, 3)
        )
        make_output_layer: Callable[[Array, Array], OnlineLayer] = OnlineGroupedDense
        if isinstance(last_layer, GroupedDense):
            assert decay_factor == 1, "weight decay requires a Dense output layer"
        else:
            make_output_layer = (
                OnlineDense if decay_factor == 1 else partial(DecayingOnlineDense, decay_factor=decay_factor)
            )
            self.weights = np.ascontiguousarray(self.weights.mT).mT
        self.signs, self.loss_weights = np.zeros((2, BLOCK_SIZE, *self.biases.shape), dtype)

        def build_layers(member_index: slice | int) -> OnlineLayers:
            block_input = BlockInput(self.coefficients[member_index], self.buffer[member_index])
            return (
                block_input,
                copy(activation),
                make_output_layer(self.weights[member_index], self.biases[member_index]),
            )

        self.batched_layers = build_layers(slice(None))
        self.member_layers = [build_layers(member) for member in range(member_count)]

    def run_epoch(self) -> None:
        streams = [
            loader.iter_batches(job.rng.permutation(job.row_indices)) for loader, job in zip(self.loaders, self.jobs)
        ]
        for blocks in zip_longest(*streams):
            row_counts = [
                0 if block is None else self._start_block(member, *block) for member, block in enumerate(blocks)
            ]
            self._run_block(row_counts)
            for member, row_count in enumerate(row_counts):
                if row_count:
                    self._finish_block(member, row_count)
        check_last_layer(self.batched_layers[-1])

    def store_weights(self) -> None:
        """Copy the trained weights into each job's network."""
        for member, job in enumerate(self.jobs):
            self.first_layers[member].apply_deferred_updates()
            weights, biases = job.network.parameters[2:]
            weights.values[0] = self.weights[member]
            biases.values[0] = self.biases[member]
            job.network.check_weights()

    def _start_block(self, member: int, row_indices: Array, batch: Batch) -> int:
        self.first_layers[member].start_block(row_indices, batch, self.coefficients[member], self.buffer[member])
        block_index = slice(len(row_indices)), member, 0
        targets = self.jobs[member].targets
        self.signs[block_index], self.loss_weights[block_index] = targets.get_batch(
            row_indices, self.learning_rate, self.signs.dtype
        )
        return len(row_indices)

    def _finish_block(self, member: int, row_count: int) -> None:
        self.first_layers[member].finish_block(self.buffer[member])
        if self.decay_factor != 1:
            self.weights[member] *= self.decay_factor**row_count

    def _run_block(self, row_counts: Sequence[int]) -> None:
        """Run `row_counts` steps per member: batched while every member has a row, then separately."""
        prepared = self.loss.prepare_targets(self.signs, self.loss_weights)
        batched_step_count = min(row_counts) if len(row_counts) > 1 else 0
        self._run_steps(self.batched_layers, range(batched_step_count), prepared)
        for member, row_count in enumerate(row_counts):
            if row_count > batched_step_count:
                self._run_steps(
                    self.member_layers[member],
                    range(batched_step_count, row_count),
                    [array[batched_step_count:, member] for array in prepared],
                )

    def _run_steps(self, layers: OnlineLayers, step_indices: range, prepared: Sequence[Array]) -> None:
        loss = self.loss
        layers[-1].set_step_index(step_indices.start)
        for index, targets in zip(step_indices, zip(*prepared)):
            backpropagate(layers, loss, index, targets)


def _get_first_layer(network: Network) -> InputDense:
    layer = network.layers[0]
    assert isinstance(layer, InputDense)
    return layer
