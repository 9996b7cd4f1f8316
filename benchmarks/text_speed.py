"""Time featurising and training on text against scikit-learn, in CPU seconds on one thread.

Usage: python benchmarks/text_speed.py FILE...   Each is a CSV file with a `text` column and `label:*` columns.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_union
from threadpoolctl import threadpool_limits

import mlincomplete as ml
from mlincomplete.features.tfidf import TfidfEncoder


def measure_seconds(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start_time = time.process_time()
    result = function(*arguments)
    return time.process_time() - start_time, result


def fit_peer_models(inputs: Any, labels: np.ndarray) -> None:
    for column in labels.T:
        is_known = column >= 0
        if len(np.unique(column[is_known])) == 2:
            LogisticRegression(alpha=0.1, max_iter=300).fit(inputs[is_known], column[is_known])


def compare_speed(path: str, mask_rate: float) -> None:
    data = ml.read(path, labels="label:*")
    is_masked = np.random.default_rng(0).random(data.labels.shape) < mask_rate
    data = data.with_labels(np.where(is_masked, np.int8(-1), data.labels))
    texts = [text or "" for text in data.texts["text"]]
    vectorizers = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2),
    )
    peer_featurising, inputs = measure_seconds(vectorizers.fit_transform, texts)
    peer_training = peer_featurising + measure_seconds(fit_peer_models, inputs, data.labels)[0]
    featurising = measure_seconds(lambda: TfidfEncoder.fit(texts).encode_texts(texts))[0]
    training = measure_seconds(lambda: ml.train(data, jobs=1))[0]
    print(
        f"{path}: featurising {featurising:.2f} s ({peer_featurising / featurising:.1f}x), "
        f"training {training:.2f} s ({peer_training / training:.1f}x)",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", metavar="FILE")
    parser.add_argument("--mask-rate", type=float, default=0.9, help="fraction of the label cells to mask")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for path in arguments.paths:
            compare_speed(path, arguments.mask_rate)
