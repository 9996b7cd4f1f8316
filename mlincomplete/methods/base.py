"""The interface that every method implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from mlincomplete.methods.thresholding import select_f1_optimal_labels
from mlincomplete.numerics.arrays import Array, Matrix
lazy from mlincomplete.methods.observation.model import ObservationModel

# numeric: dense measurements, to be centred or ranked even in a CSR matrix. sparse: counts, flags and one-hot inputs.
# text: term weights of one text column. embedding: its dense sentence embedding.
# label_similarity: input i is the similarity of that text to the name of label i; later labels may have none.
type BlockKind = Literal["numeric", "sparse", "text", "embedding", "label_similarity"]


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Encoded training data, with at least one known label cell. A method must not modify it.

    inputs: float32 (n_rows, n_inputs), CSR if mostly zero, else dense. Values keep the file's units unless float32
        would lose their precision; a missing value is NaN. Inputs may be constant. See `numerics.scaling`.
    labels: int8 (n_rows, n_labels): 1 positive, 0 negative, -1 unknown.
    weights: float32 (n_rows,), all > 0, or None if every weight is 1.
    groups: int (n_inputs,), or None if there are none. The one-hot inputs of a nominal column with three or more
        values are adjacent and share an index >= 0; all are 0 where the value is missing. Other inputs have -1.
    blocks: int (n_inputs,), each input's index in `block_kinds`, or None to infer numeric and sparse blocks.
    block_kinds: the kind of each block. Blocks 0 and 1 are always "numeric" and "sparse", and may be empty.
    """

    inputs: Matrix
    labels: Array
    weights: Array | None = None
    groups: Array | None = None
    blocks: Array | None = None
    block_kinds: tuple[BlockKind, ...] = ("numeric", "sparse")


@dataclass(frozen=True, eq=False)
class ImputationScores:
    """Scores for the label matrix that a method was fitted on.

    scores: (n_rows, n_labels); only those of unknown cells are used.
    held_out_scores: (n_rows, n_labels), the score of each known cell as if it were unknown, or NaN where there is
        none. If None, the caller estimates them with a second fit.
    feature_scores: (n_rows, n_labels), scores from the features alone; held out wherever `held_out_scores` is not NaN.
    """

    scores: Array
    held_out_scores: Array | None = None
    feature_scores: Array | None = None


class Method[Settings](ABC):
    """A multi-label learning method. The first line of a subclass's docstring is its entry in `--help`.

    `settings_type` is a frozen dataclass whose fields are made by `options.declare_option`; a default of None means
    disabled or selected from the data. All randomness derives from `seed`, and `jobs` never changes a result.
    """

    settings_type: ClassVar[type]
    masks_unknown: ClassVar[bool] = True  # whether default settings exclude unknown cells from training
    optimises_f1: ClassVar[bool] = False  # whether the default decision rule maximises expected F1
    uses_known_labels: ClassVar[bool] = False  # whether it overrides `predict_proba_given_labels`
    supports_update: ClassVar[bool] = False  # whether it overrides `update`

    def __init__(self, settings: Settings, seed: int = 0, jobs: int = 1) -> None:
        self.settings = settings
        self.seed = seed
        self.jobs = jobs

    @abstractmethod
    def fit(self, data: TrainingSet) -> None: ...

    @classmethod
    def fit_folds(cls, methods: Sequence[Self], training_sets: Sequence[TrainingSet], /) -> None:
        """Fit methods with equal settings on the folds of one data set. Override it if batching them is cheaper."""
        for method, training_set in zip(methods, training_sets):
            method.fit(training_set)

    @classmethod
    def supports_batched_folds(cls) -> bool:
        """Return whether the class overrides `fit_folds`."""
        name = Method.fit_folds.__name__
        return any(name in vars(ancestor) for ancestor in cls.__mro__ if ancestor is not Method)

    def update(self, data: TrainingSet) -> None:
        """Continue training. The labels of `data` are the existing ones, in order, followed by any new ones."""
        raise NotImplementedError

    @abstractmethod
    def predict_proba(self, inputs: Matrix) -> Array:
        """Return floats in [0, 1], (n_rows, n_labels). A row's scores must not depend on the rest of the batch."""

    def predict_proba_given_labels(self, inputs: Matrix, labels: Array) -> Array:
        """Like `predict_proba`, but conditioned on each row's known `labels`, int8 (n_rows, n_labels)."""
        return self.predict_proba(inputs)

    def fit_and_impute(self, data: TrainingSet) -> ImputationScores | None:
        """Fit and impute transductively, or return None to have the caller fit and then predict."""
        return None

    def get_observation_model(self) -> ObservationModel | None:
        """Return the fitted model of which cells were recorded, if the method has one."""
        return None

    def threshold_scores(self, scores: Array) -> Array:
        """Apply the method's default decision rule. Return bool (n_rows, n_labels)."""
        return self.threshold_scores_for_f1(scores) if self.optimises_f1 else scores >= 0.5

    def threshold_scores_for_f1(self, scores: Array) -> Array:
        """Return the label sets that maximise expected F1, bool (n_rows, n_labels)."""
        return select_f1_optimal_labels(scores)

    def describe(self, label_names: Sequence[str]) -> dict[str, Any]:
        """Summarise the fit as JSON values, for `info --model`. Include `stored_rows` if training rows are stored."""
        return {}

    @abstractmethod
    def to_arrays(self) -> dict[str, Array]:
        """Return the fitted state as numeric or boolean arrays without NaN, by storage key."""

    @abstractmethod
    def load_arrays(self, arrays: Mapping[str, Array], input_count: int, label_count: int, /) -> None:
        """Restore the state that `to_arrays` returned, for a model with `input_count` inputs and `label_count` labels.

        The file may be corrupt or malicious. The caller scores a probe row and reports any exception as corruption,
        so raise ValueError only for what that would miss: invalid indices, cycles and excessive allocation sizes.
        """
