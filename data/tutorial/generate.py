"""Write the tutorial's CSV files to this directory. The walks and their labels are synthetic."""

import csv
from pathlib import Path

import numpy as np

OUTPUT_DIRECTORY = Path(__file__).parent
FEATURES = ["walk", "length_km", "climb_m", "woodland_percent", "km_to_water", "ground"]
LABELS = ["easy", "views", "muddy", "birds"]
WALK_COUNT = 300
NEW_WALK_COUNT = 150
KNOWN_FRACTION = 0.05
MISTYPED_CELLS = 2


def generate_walks(rng):
    """Return the feature rows, and the noisy log odds of the labels, (row_count, label_count)."""
    count = WALK_COUNT + NEW_WALK_COUNT
    length = rng.gamma(4, 2.2, count).round(1)
    climb = (10 * rng.gamma(2, 14, count).round()).astype(int)
    woodland = rng.integers(0, 100, count)
    water = rng.gamma(1.5, 1, count).round(1)
    ground = rng.choice(["earth", "gravel", "paved"], count)
    logits = [
        8 - 0.6 * length - 0.014 * climb + 1.5 * (ground == "paved"),
        0.018 * climb - 0.07 * woodland - 2,
        5 * (ground == "earth") - 4 * (ground == "paved") + 0.05 * woodland - 1.5 * water - 2,
        0.07 * woodland - 3.5 * water,
    ]
    names = [f"W{number:03}" for number in range(1, count + 1)]
    rows = [list(row) for row in zip(names, length, climb, woodland, water, ground)]
    return rows, np.column_stack(logits) + rng.logistic(0, 0.5, (count, len(LABELS)))


def write_csv(name, header, rows):
    with open(OUTPUT_DIRECTORY / name, "w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


rng = np.random.default_rng(0)
rows, logits = generate_walks(rng)
y_true = logits > 0
answers = np.where(y_true, "yes", "no")
observed = np.where(rng.random(y_true.shape) < KNOWN_FRACTION, answers, "")
# The known cells that are least in doubt get the wrong value, for find-errors to find.
mistyped = np.argsort(-np.abs(logits[:WALK_COUNT]) * (observed[:WALK_COUNT] != ""), axis=None)[:MISTYPED_CELLS]
observed.flat[mistyped] = np.where(y_true.flat[mistyped], "no", "yes")
write_csv("walks.csv", FEATURES + LABELS, ([*rows[row], *observed[row]] for row in range(WALK_COUNT)))
write_csv("new-walks.csv", FEATURES + LABELS, ([*rows[row], *answers[row]] for row in range(WALK_COUNT, len(rows))))
key = ([row + 1, label, answer] for row in range(WALK_COUNT) for label, answer in zip(LABELS, answers[row]))
write_csv("key.csv", ["row", "label", "answer"], key)
