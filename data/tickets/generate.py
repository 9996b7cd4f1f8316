"""Write the text example's CSV files to this directory. The support tickets and their labels are synthetic."""

import csv
from pathlib import Path

import numpy as np

OUTPUT_DIRECTORY = Path(__file__).parent
TICKET_COUNT = 400
NEW_TICKET_COUNT = 150
KNOWN_FRACTION = 0.2
TYPO_RATE = 0.05
# For each label: the subjects and the predicates of its sentences.
CLAUSES = {
    "billing": (
        ["my invoice", "the last payment", "our monthly bill", "the refund", "the card charge"],
        ["is too high", "was taken twice", "shows the wrong amount", "looks wrong", "is missing"],
    ),
    "delivery": (
        ["my parcel", "the delivery", "the second package", "our shipment", "the courier"],
        ["has not arrived", "went to the wrong address", "is three days late", "is stuck at the depot", "is missing"],
    ),
    "login": (
        ["my password", "the login page", "our account", "the reset link", "the security code"],
        ["is rejected", "has expired", "keeps signing me out", "does not work", "looks wrong"],
    ),
    "damage": (
        ["the screen", "the glass lid", "one of the handles", "the frame", "the power cable"],
        ["is cracked", "came broken", "has visible damage", "is badly scratched", "does not work"],
    ),
}
OPENINGS = ["", "Hello.", "Good morning.", "I am writing about my order.", "This is my second message."]
CLOSINGS = ["", "Please help.", "Thank you.", "Can you look into it?", "Let me know what to do."]


def add_typos(rng, text):
    """Delete one letter from a few of the words."""
    words = text.split()
    for index in np.flatnonzero(rng.random(len(words)) < TYPO_RATE):
        position = rng.integers(len(words[index]))
        words[index] = words[index][:position] + words[index][position + 1 :] or words[index]
    return " ".join(words)


def generate_ticket(rng, number):
    """Return the feature cells and the labels, bool (label_count,)."""
    labels = rng.random(len(CLAUSES)) < 0.1
    labels[rng.integers(len(CLAUSES))] = True
    sentences = [
        f"{rng.choice(subjects)} {rng.choice(predicates)}.".capitalize()
        for (subjects, predicates), is_positive in zip(CLAUSES.values(), labels)
        if is_positive
    ]
    message = add_typos(rng, " ".join([rng.choice(OPENINGS), *rng.permutation(sentences), rng.choice(CLOSINGS)]))
    return [f"T{number:04}", rng.choice(["email", "chat", "form"]), message], labels


def write_tickets(name, rng, numbers, known_fraction):
    with open(OUTPUT_DIRECTORY / name, "w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["ticket", "channel", "message", *CLAUSES])
        for number in numbers:
            cells, labels = generate_ticket(rng, number)
            is_known = rng.random(len(labels)) < known_fraction
            writer.writerow([*cells, *np.where(is_known, np.where(labels, "yes", "no"), "")])


rng = np.random.default_rng(0)
write_tickets("tickets.csv", rng, range(TICKET_COUNT), KNOWN_FRACTION)
write_tickets("new-tickets.csv", rng, range(TICKET_COUNT, TICKET_COUNT + NEW_TICKET_COUNT), 1)
