"""Blocks of inputs that are modelled separately, so that dense and sparse inputs each get their own scaling."""

from dataclasses import dataclass, field

import numpy as np

from mlincomplete.methods.base import BlockKind, TrainingSet
from mlincomplete.numerics.arrays import Array, Matrix, to_dense, to_sparse

MAX_SAMPLE_ROWS = 4096
MIN_DENSE_FREQUENCY = 0.05  # of non-zero values, for a flag or count to join the numeric inputs
MIN_SPARSE_BLOCK_SIZE = 32  # rare inputs; fewer join the numeric inputs
MAX_JOINED_INPUTS = 32  # frequent flags and counts that join the numeric inputs if there is a sparse block


@dataclass(frozen=True, eq=False)
class InputBlock:
    """indices: the inputs of the block, or None for all. is_dense: 0-dimensional bool."""

    indices: Array | None = field(metadata={"storage_key": "indices"})
    is_dense: Array = field(metadata={"storage_key": "dense"})

    def is_equal(self, other: InputBlock) -> bool:
        if self.indices is None or other.indices is None:
            return self.indices is other.indices and bool(self.is_dense == other.is_dense)
        return np.array_equal(self.indices, other.indices) and bool(self.is_dense == other.is_dense)

    def list_indices(self, input_count: int) -> Array:
        return np.arange(input_count) if self.indices is None else self.indices

    def select_inputs(self, inputs: Matrix) -> Matrix:
        selected = inputs if self.indices is None else inputs[:, self.indices]
        return to_dense(selected) if self.is_dense else to_sparse(selected)


@dataclass(frozen=True, eq=False)
class InputLayout:
    """The blocks of a training set.

    table_blocks: numeric and sparse inputs. text_blocks, embedding_blocks: one per text column.
    similarity_indices: for each measure of similarity between a text and the label names, its inputs.
    """

    table_blocks: list[InputBlock]
    text_blocks: list[InputBlock]
    embedding_blocks: list[InputBlock]
    similarity_indices: list[Array]

    @classmethod
    def from_training_set(cls, data: TrainingSet) -> InputLayout:
        input_count = data.inputs.shape[1]
        sample = data.inputs[:: 1 + data.inputs.shape[0] // MAX_SAMPLE_ROWS]
        frequencies = np.asarray((sample != 0).mean(axis=0))
        blocks = _infer_blocks(sample, frequencies) if data.blocks is None else data.blocks

        def find_indices(kind: BlockKind) -> list[Array]:
            indices = (np.flatnonzero(blocks == block) for block, name in enumerate(data.block_kinds) if name == kind)
            return [block_indices for block_indices in indices if len(block_indices)]

        def make_block(indices: Array, is_dense: bool) -> InputBlock:
            return InputBlock(None if len(indices) == input_count else indices, np.array(is_dense))

        table_blocks = _split_table(np.flatnonzero(blocks == 0), np.flatnonzero(blocks == 1), frequencies)
        return cls(
            [make_block(indices, is_dense) for indices, is_dense in table_blocks if len(indices)],
            [make_block(indices, False) for indices in find_indices("text")],
            [make_block(indices, True) for indices in find_indices("embedding")],
            find_indices("label_similarity"),
        )


def _infer_blocks(sample: Matrix, frequencies: Array) -> Array:
    """Return 0 for each input that is mostly non-zero and has more than two values, else 1."""
    blocks = np.ones(len(frequencies), np.intp)
    candidates = np.flatnonzero(frequencies > 0.5)
    ordered = np.sort(to_dense(sample[:, candidates]), axis=0)
    blocks[candidates[np.count_nonzero(ordered[1:] > ordered[:-1], axis=0) > 1]] = 0
    return blocks


def _split_table(numeric: Array, others: Array, frequencies: Array) -> list[tuple[Array, bool]]:
    """Return the input indices of each block, and whether it is dense."""
    if not (len(numeric) or len(others)):
        return []
    if not len(numeric):
        return [(others, bool(len(others) < MIN_SPARSE_BLOCK_SIZE or frequencies[others].mean() >= 0.25))]
    is_frequent = frequencies[others] >= MIN_DENSE_FREQUENCY
    if np.count_nonzero(~is_frequent) < MIN_SPARSE_BLOCK_SIZE:
        return [(np.union1d(numeric, others), True)]
    frequent = others[is_frequent]
    joined = frequent[np.argsort(-frequencies[frequent], kind="stable")[:MAX_JOINED_INPUTS]]
    return [(np.union1d(numeric, joined), True), (others, False)]
