"""Distillation of the full ensemble into a compact model.

The trees, the text model, and influential networks and stumps are copied. The rest of each member's log odds is
regressed on the compact model's features, over synthetic rows near the training rows.
"""

from dataclasses import replace

import numpy as np

from mlincomplete.methods.auto.block_ensemble import BlockScorer
from mlincomplete.methods.auto.centroids import MIN_WIDE_BLOCK_SIZE, compute_centroids, get_max_group_count, group_rows
from mlincomplete.methods.auto.compact import BlockFeatures, BlockStudent, CompactModel, Stage
from mlincomplete.methods.auto.ensemble import StackedEnsemble
from mlincomplete.methods.auto.network import MlpEnsemble
from mlincomplete.methods.auto.stacking import BaselinePredictions
from mlincomplete.numerics.arrays import (
    UNKNOWN,
    Array,
    Matrix,
    SparseMatrix,
    is_sparse,
    iter_row_blocks,
    replace_sparse_values,
    stack_rows,
    to_dense,
)
from mlincomplete.numerics.conjugate_gradients import solve_conjugate_gradients
from mlincomplete.numerics.hashing import mix_bits
from mlincomplete.numerics.kernel_ridge import invert_cholesky
from mlincomplete.numerics.logistic import logit

SYNTHETIC_ROWS = 4_000
MAX_SMALL_BLOCK_VALUES = 100_000  # rows x inputs; a dense block up to this size gets twice as many
WIDE_SYNTHETIC_ROWS = 3_000
SPARSE_SYNTHETIC_ROWS = 1_500  # for a sparse block without a student network
MAX_SYNTHETIC_RATIO = 20  # synthetic rows per training row
SWAP_PROBABILITY = 0.3  # of taking an input from a neighbour
NOISE_SCALE = 0.5  # of the difference between two neighbours, added to dense synthetic rows
RIDGE_ALPHA = 0.05
MAX_FLOAT32_CONDITION = 5e5  # trace / alpha, which bounds the condition number, for a float32 Cholesky factorisation
MIN_NETWORK_WEIGHT = 0.2  # a network with less weight is distilled, not copied
MIN_STUMP_WEIGHT = 0.4  # to copy the stumps of a dense block, whose steps smooth features cannot follow
MAX_JOINT_SPARSE_FEATURES = 2_048  # more are fitted on their own, iteratively
CONJUGATE_GRADIENT_ITERATIONS = 25
MIN_STUDENT_NETWORK_ROWS = 3_000
MAX_STUDENT_NETWORK_LABELS = 100
MAX_STAGES = 3


def distil_ensemble(
    ensemble: StackedEnsemble, output_weights: Array, addend: CompactModel | None, seed: int
) -> CompactModel:
    """Return a compact model of the log odds of `ensemble` times `output_weights`, (labels,), plus those of `addend`.

    The addend and the ensemble's baseline are kept as they are, and the ensemble's rows add one stage.
    """
    if not ensemble.members:
        text_terms = tuple(term.scale_outputs(output_weights) for term in ensemble.text_terms)
        model = _scale_reference(ensemble, output_weights)
        model = model.add_model(CompactModel(np.zeros_like(model.intercepts), (), text_terms, None))
        return addend.add_model(model) if addend else model
    rng = np.random.default_rng(seed)
    label_count = len(ensemble.prior_logits)
    rows = ensemble.stored_rows
    tree_weights = ensemble.feature_trees.weights if ensemble.feature_trees else np.zeros(label_count, np.float32)
    tree_weights = tree_weights * output_weights
    member_weights: Array = ensemble.member_weights[:, None] * (output_weights - tree_weights)  # (members, labels)
    baseline = ensemble.predict_baseline(ensemble.buffer.inputs)
    baseline_slopes = np.array(
        [member.meta_learner.compute_baseline_slopes(baseline, label_count) for member in ensemble.members]
    )
    reference_weights = output_weights - tree_weights + (member_weights * (baseline_slopes - 1)).sum(axis=0)
    known_count = int(np.count_nonzero(rows.labels != UNKNOWN))
    retained = _scale_reference(ensemble, reference_weights)
    retained, absorbed = _split_stages(addend.add_model(retained) if addend else retained, known_count)

    centroids = compute_centroids(ensemble.buffer.inputs, group_rows(ensemble, len(rows)), ensemble.scorers)
    if absorbed:
        centroids = stack_rows([centroids, *(stage.centroids for stage in absorbed)])
        centroids = centroids[np.sort(rng.permutation(centroids.shape[0])[: get_max_group_count(ensemble)])]
        known_count += sum(int(stage.known_count) for stage in absorbed)

    intercepts = tree_weights * ensemble.prior_logits
    students = []
    for index, scorer in enumerate(ensemble.scorers):
        inputs, source_indices = _build_transfer_set(scorer, ensemble.buffer.inputs, rng)
        source_baseline = baseline.take_rows(source_indices) if baseline else None
        targets = scorer.predict_logits(inputs, source_baseline)
        if source_baseline:
            targets -= baseline_slopes[index] * source_baseline.logits
        targets *= member_weights[index]
        targets += _predict_absorbed_logits(ensemble, absorbed, index, inputs, source_indices)
        student, offsets = _fit_student(scorer, centroids, inputs, targets, member_weights[index], baseline, rng)
        students.append(student)
        intercepts += offsets

    trees = ensemble.feature_trees.trees.scale_outputs(tree_weights) if ensemble.feature_trees else None
    stage = Stage(centroids, tuple(students), np.array(known_count))
    text_terms = tuple(term.scale_outputs(output_weights - tree_weights) for term in ensemble.text_terms)
    return retained.add_model(CompactModel(intercepts, (stage,), text_terms, trees))


def _scale_reference(ensemble: StackedEnsemble, weights: Array) -> CompactModel:
    """Return `weights` times the log odds of the baseline, or of the label prior where it covers no label."""
    priors = CompactModel(ensemble.prior_logits, (), (), None)
    if ensemble.baseline is None:
        return priors.scale_outputs(weights)
    is_covered = ensemble.baseline.pad_known_counts(len(weights)) > 0
    baseline = ensemble.baseline.model.scale_outputs(weights * is_covered)
    return baseline.add_model(priors.scale_outputs(weights * ~is_covered))


def _split_stages(model: CompactModel, known_count: int) -> tuple[CompactModel, list[Stage]]:
    """Return `model` without the stages that a new one of `known_count` cells absorbs, and those stages.

    Absorbing the latest and smallest stages bounds their number, and rarely distils a cell again.
    """
    stages = list(model.stages)
    absorbed = []
    while len(stages) >= MAX_STAGES or (stages and 2 * stages[-1].known_count < known_count):
        absorbed.append(stages.pop())
        known_count += int(absorbed[-1].known_count)
    return replace(model, stages=tuple(stages)), absorbed


def _predict_absorbed_logits(
    ensemble: StackedEnsemble, absorbed: list[Stage], member_index: int, inputs: Matrix, source_indices: Array
) -> Array:
    """Return the log odds of the `absorbed` students that this member takes over, on its transfer set.

    A member takes the students of its own block. The first also takes those whose block no member has any more.
    """
    logits = np.zeros((inputs.shape[0], len(ensemble.prior_logits)), np.float32)
    for stage in absorbed:
        for student, basis in zip(stage.students, stage.bases):
            block = student.features.block
            matches = [block.is_equal(member.block) for member in ensemble.members]
            if matches[member_index]:
                logits += student.predict_logits(inputs, basis)
            elif member_index == 0 and not any(matches):
                logits += student.predict_logits(block.select_inputs(ensemble.buffer.inputs), basis)[source_indices]
    return logits


def _build_transfer_set(scorer: BlockScorer, buffer_inputs: Matrix, rng: np.random.Generator) -> tuple[Matrix, Array]:
    """Return rows of the block to distil on, and the index of the buffered row behind each.

    Dense training rows are excluded: the kernel models peak at them, unlike at any new row.
    """
    inputs = scorer.ensemble.block.select_inputs(buffer_inputs)
    neighbours = scorer.ensemble.kernel_models.neighbours
    row_count, neighbour_count = neighbours.shape
    if not neighbour_count:
        return inputs, np.arange(row_count)
    if is_sparse(inputs):
        count = SYNTHETIC_ROWS if _needs_student_network(scorer) else SPARSE_SYNTHETIC_ROWS
    elif inputs.shape[1] >= MIN_WIDE_BLOCK_SIZE:
        count = WIDE_SYNTHETIC_ROWS
    else:
        count = SYNTHETIC_ROWS * (2 if inputs.size <= MAX_SMALL_BLOCK_VALUES else 1)
    count = min(count, MAX_SYNTHETIC_RATIO * row_count)

    def sample_pairs() -> tuple[Array, Array]:
        indices = np.resize(rng.permutation(row_count), count)
        return indices, neighbours[indices, rng.integers(neighbour_count, size=count)]

    sources, partners = sample_pairs()
    if is_sparse(inputs):
        row_keys = rng.integers(1 << 62, size=count, dtype=np.uint64)
        synthetic = _mask_cells(inputs[sources], row_keys, False) + _mask_cells(inputs[partners], row_keys, True)
        return stack_rows([inputs, synthetic]), np.concatenate([np.arange(row_count), sources])
    ranks = to_dense(scorer.landmarks)
    is_swapped = rng.random((count, inputs.shape[1]), np.float32) < SWAP_PROBABILITY
    first, second = sample_pairs()
    noise = NOISE_SCALE * (ranks[first] - ranks[second])
    return scorer.ensemble.scaler.invert_ranks(np.where(is_swapped, ranks[partners], ranks[sources]) + noise), sources


def _mask_cells(rows: SparseMatrix, row_keys: Array, keeps_swapped: bool) -> SparseMatrix:
    """Keep the swapped cells, or the others. Whether a cell is swapped is a hash of its row key and its column."""
    hashes = mix_bits(mix_bits(row_keys.repeat(np.diff(rows.indptr)) + rows.indices.astype(np.uint64)))
    is_kept = (hashes < np.uint64(SWAP_PROBABILITY * 2**64)) == keeps_swapped
    return replace_sparse_values(rows, np.where(is_kept, rows.data, 0))


def _fit_student(
    scorer: BlockScorer,
    centroids: Matrix,
    inputs: Matrix,
    targets: Array,
    member_weights: Array,
    baseline: BaselinePredictions | None,
    rng: np.random.Generator,
) -> tuple[BlockStudent, Array]:
    """Return the student that best reproduces `targets` on `inputs`, and its intercepts, (labels,)."""
    member = scorer.ensemble
    projection = member.kernel_models.global_projection
    features = BlockFeatures.fit(member.block, member.scaler, projection, scorer.landmarks)
    scaled, parts = features.compute_features(inputs, features.build_radial_basis(centroids))

    learner_weights = member_weights * (baseline.new_fractions if baseline else 1)
    network_weights = learner_weights * member.meta_learner.get_coefficient("network")
    network = member.network if network_weights.max() >= MIN_NETWORK_WEIGHT else None
    stump_weights = learner_weights * member.meta_learner.get_coefficient("cues")
    stumps = member.stumps if member.block.is_dense and stump_weights.max() >= MIN_STUMP_WEIGHT else None
    if stumps:
        targets = targets - stump_weights * logit(stumps(scaled))
    if _needs_student_network(scorer):
        network_weights = member_weights
        network = MlpEnsemble.distil_logits(scaled, targets / np.where(member_weights, member_weights, 1), rng)
    if network:
        targets = targets - network_weights * logit(network(scaled))
    linear_part = parts[0]
    if is_sparse(linear_part) and linear_part.shape[1] > MAX_JOINT_SPARSE_FEATURES:
        linear_weights = _solve_sparse_ridge(linear_part, targets - targets.mean(axis=0))
        radial_weights, intercepts = _solve_ridge(parts[1:], targets - linear_part @ linear_weights)
        weights = np.vstack([linear_weights, radial_weights])
    else:
        weights, intercepts = _solve_ridge(parts, targets)
    return BlockStudent(features, weights, network, network_weights, stumps, stump_weights), intercepts


def _needs_student_network(scorer: BlockScorer) -> bool:
    """Return whether a sparse block has more local detail than its centroids can hold, and few enough labels."""
    member = scorer.ensemble
    labelled_count = np.count_nonzero(member.kernel_models.coefficients[1].any(axis=1))
    return bool(
        not member.block.is_dense
        and labelled_count >= MIN_STUDENT_NETWORK_ROWS
        and len(member.label_priors) <= MAX_STUDENT_NETWORK_LABELS
        and member.meta_learner.get_coefficient("close kernel") > member.meta_learner.get_coefficient("network")
    )


def _solve_ridge(feature_blocks: list[Matrix], targets: Array) -> tuple[Array, Array]:
    """Return float32 weights, (features of all blocks, labels), and intercepts, (labels,)."""
    means = np.concatenate([np.asarray(block.mean(axis=0), np.float32) for block in feature_blocks])
    target_means = targets.mean(axis=0)
    gram = np.zeros((len(means), len(means)), np.float32)
    moments = np.zeros((len(means), targets.shape[1]), np.float32)
    for rows in iter_row_blocks(len(targets), len(means), 1 << 23):
        centred = np.hstack([to_dense(block[rows]) for block in feature_blocks])
        centred -= means
        gram += centred.T @ centred
        moments += centred.T @ (targets[rows] - target_means)
    gram[np.diag_indices(len(gram))] += RIDGE_ALPHA
    if gram.trace() <= MAX_FLOAT32_CONDITION * RIDGE_ALPHA:
        invert_cholesky(gram)
        weights = gram.T @ (gram @ moments)
    else:
        weights = np.linalg.solve(gram.astype(np.float64), moments).astype(np.float32)
    return weights, target_means - means @ weights


def _solve_sparse_ridge(features: SparseMatrix, targets: Array) -> Array:
    """Return float32 weights, (features, labels), by conjugate gradients on the normal equations."""
    return solve_conjugate_gradients(
        lambda weights: features.T @ (features @ weights) + RIDGE_ALPHA * weights,
        lambda residuals: residuals,
        features.T @ targets,
        CONJUGATE_GRADIENT_ITERATIONS,
    )
