"""Generated texts whose labels follow from keywords."""

import numpy as np

from mlincomplete.dataset.dataset import Column, Dataset

TOPICS = {
    "billing": ["invoice", "refund", "charged", "payment"],
    "delivery": ["parcel", "courier", "shipping", "tracking"],
    "login": ["password", "locked", "username", "signin"],
}
FILLERS = ["the", "my", "is", "please", "help", "today", "again", "still", "with", "about", "thanks", "order", "why"]


def make_texts(row_count, seed=0, topics=TOPICS, fillers=FILLERS, separator=" "):
    """Return the texts and their int8 labels."""
    rng = np.random.default_rng(seed)
    labels = (rng.random((row_count, len(topics))) < 0.3).astype(np.int8)
    texts = []
    for row in labels:
        keywords = [rng.choice(words) for words, is_positive in zip(topics.values(), row) if is_positive]
        texts.append(separator.join(rng.permutation([*keywords, *rng.choice(fillers, 6)])))
    return texts, labels


def build_dataset(labels, label_names=tuple(TOPICS), **cells_by_name):
    """A list becomes a string column, and an array a numeric column."""
    texts = {name: np.array(cells, object) for name, cells in cells_by_name.items() if isinstance(cells, list)}
    columns = tuple(Column(name, "string" if name in texts else "numeric") for name in cells_by_name)
    features = [np.zeros(len(labels)) if name in texts else cells for name, cells in cells_by_name.items()]
    return Dataset(columns, np.column_stack(features), tuple(label_names), np.asarray(labels, np.int8), texts=texts)


def make_text_dataset(row_count, seed=0, **options):
    texts, labels = make_texts(row_count, seed, **options)
    return build_dataset(labels, text=texts)
