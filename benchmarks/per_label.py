"""The peers of the default method: one library classifier for each label, fitted on that label's known cells."""

import numpy as np
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
lazy from lightgbm import LGBMClassifier

from mlincomplete.model.config import TrainingConfig
from mlincomplete.model.training import prepare_training
from mlincomplete.numerics.arrays import is_sparse


def _make_lightgbm(seed):
    return LGBMClassifier(random_state=seed, min_child_samples=5, n_jobs=1, verbose=-1)


PEERS = {
    "logistic": lambda seed: LogisticRegression(max_iter=300),
    "forest": lambda seed: RandomForestClassifier(random_state=seed),
    "extra_trees": lambda seed: ExtraTreesClassifier(random_state=seed),
    "lightgbm": _make_lightgbm,
    "logistic_c10": lambda seed: LogisticRegression(C=10, solver="liblinear"),
    "logistic_c100": lambda seed: LogisticRegression(C=100, solver="liblinear"),
}


def build_peer_inputs(task):
    """Return the training and test inputs: tf-idf if text, standardised if dense, and unscaled if sparse."""
    if list(task.training.texts) == ["text"]:
        vectoriser = make_union(
            TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2),
            TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2),
        )
        training_texts, test_texts = ([text or "" for text in part.texts["text"]] for part in task)
        return vectoriser.fit_transform(training_texts), vectoriser.transform(test_texts)
    model = prepare_training(task.training, TrainingConfig("random"))[0]
    rows = [model.encode_inputs(part) for part in task]
    if is_sparse(rows[0]):
        for part in rows:
            part.indices = part.indices.astype(np.int32)
            part.indptr = part.indptr.astype(np.int32)
        return rows
    return list(map(make_pipeline(SimpleImputer(strategy="median"), StandardScaler()).fit(rows[0]).transform, rows))


def compute_peer_scores(peer, training_rows, test_rows, labels, seed, uses_other_labels=False):
    """Return (test rows, labels). labels: (training rows, labels), NaN where unknown.

    uses_other_labels: add the other labels as features, where the test rows are the training rows.
    """
    features = training_rows
    scores = np.empty((test_rows.shape[0], labels.shape[1]))
    for label, column in enumerate(labels.T):
        if uses_other_labels:
            context = np.delete(np.nan_to_num(2 * labels - 1), label, axis=1)
            training_rows = test_rows = (
                sparse.hstack([features, context], "csr") if is_sparse(features) else np.hstack([features, context])
            )
        observed_rows = np.flatnonzero(~np.isnan(column))
        if len(np.unique(column[observed_rows])) == 2:
            classifier = PEERS[peer](seed).fit(training_rows[observed_rows], column[observed_rows])
            scores[:, label] = classifier.predict_proba(test_rows)[:, 1]
        else:
            scores[:, label] = (column[observed_rows].sum() + np.nanmean(labels)) / (len(observed_rows) + 1)
    return scores
