"""Continued training without the original rows: knowledge distillation, and weight decay towards the old weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from mlincomplete.nn.layers import Parameter
from mlincomplete.nn.network import Network
from mlincomplete.nn.optimisers import AdamW
from mlincomplete.nn.targets import Targets
from mlincomplete.numerics.arrays import Array, Matrix


@dataclass(frozen=True, eq=False, kw_only=True)
class DistillationTargets(Targets):
    """Targets whose leading outputs also have the predictions of `teacher` on `inputs` as soft targets.

    teacher_weights: (teacher outputs,), the weight of a soft target relative to an observed label. Under
    cross-entropy, two targets for one cell are equivalent to a single target at their weighted mean.
    """

    teacher: Network
    inputs: Matrix
    teacher_weights: Array

    def get_batch(self, row_indices: Array, scale: float, dtype: DTypeLike) -> tuple[Array, Array]:
        logits = self.teacher.compute_logits(self.inputs[row_indices])
        signs, weights = (
            np.repeat(array[None], len(logits), axis=0) for array in super().get_batch(row_indices, scale, dtype)
        )
        old_signs = signs[..., : len(self.teacher_weights)]
        old_weights = weights[..., : len(self.teacher_weights)]
        teacher_weights = np.multiply(self.teacher_weights, scale, dtype=dtype)
        old_weights += teacher_weights
        old_signs += (np.tanh(logits / 2) - old_signs) * teacher_weights / np.maximum(old_weights, 1e-30)
        return signs, weights


class AnchoredAdamW(AdamW):
    """AdamW whose weight decay is towards `anchors` instead of zero, at `anchor_decay_factor` times the usual rate.

    An anchor may be shorter than its parameter on the last axis. The remaining values decay towards zero.
    """

    def __init__(
        self, parameters: Sequence[Parameter], weight_decay: float, anchors: Sequence[Array], anchor_decay_factor: float
    ):
        super().__init__(parameters, weight_decay)
        self.anchors = anchors
        self.anchor_decay_factor = anchor_decay_factor

    def apply_weight_decay(self, amount: float) -> None:
        for parameter, anchor in zip(self.parameters, self.anchors):
            anchored_values, new_values = np.split(parameter.values, [anchor.shape[-1]], axis=-1)
            anchored_values -= anchor
            anchored_values *= math.exp(-amount * self.anchor_decay_factor)
            anchored_values += anchor
            if parameter.has_weight_decay:
                new_values *= math.exp(-amount)
