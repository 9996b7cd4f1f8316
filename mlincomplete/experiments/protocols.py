"""The masking protocols of a study. `protocol_folds` implements them."""

from dataclasses import dataclass

from mlincomplete.support.errors import UsageError
lazy from mlincomplete.dataset.observation_masks import normalise_mask


@dataclass(frozen=True)
class MaskingProtocol:
    """How a study withholds training labels.

    group_name: protocols of one group share their test rows, so a report compares them.
    variant: distinguishes a method's runs within the group, as in `bain:incremental`.
    default_rate: the default fraction withheld, or None if the protocol has no rate.
    """

    group_name: str
    variant: str = ""
    default_rate: float | None = None


PROTOCOLS = {
    "cells": MaskingProtocol("cells", default_rate=0.0),
    "native": MaskingProtocol("native"),
    "one-positive": MaskingProtocol("one-positive"),
    "one-positive-one-negative": MaskingProtocol("one-positive", "one-negative"),
    "late-incremental": MaskingProtocol("late", "incremental"),
    "late-at-once": MaskingProtocol("late", "at-once"),
    "late-ignored": MaskingProtocol("late", "ignored"),
    "inductive": MaskingProtocol("inductive", default_rate=0.8),
    "transductive": MaskingProtocol("transductive", default_rate=0.8),
}
MASK_PREFIX = "mask:"  # followed by an observation mask, as in `mask:0.6/0.2`; each mask is its own group
MASK_PROTOCOLS = tuple(MASK_PREFIX + mask for mask in ("A/B", "per-label", "per-row", "blocks"))
GROUP_TITLES = {
    "cells": "Random cells hidden",
    "native": "Labels as in the file",
    "one-positive": "One positive a row",
    "late": "Labels that arrive late",
    "inductive": "Unlabelled rows, tested on other rows",
    "transductive": "Unlabelled rows, tested on those rows",
}
MAX_FOLDS = 10_000


def normalise_protocol(name: str) -> str:
    """Return the canonical spelling of a protocol, or raise UsageError."""
    name = name.lower()
    if name.startswith(MASK_PREFIX):
        return MASK_PREFIX + normalise_mask(name.removeprefix(MASK_PREFIX))
    if name not in PROTOCOLS:
        raise UsageError(f"the protocol {name!r} is not one of {', '.join((*PROTOCOLS, *MASK_PROTOCOLS))}")
    return name


def get_protocol(name: str) -> MaskingProtocol:
    """`name` must be canonical."""
    return MaskingProtocol(name) if name.startswith(MASK_PREFIX) else PROTOCOLS[name]


def get_group_title(group_name: str) -> str:
    return GROUP_TITLES.get(group_name) or f"Observation mask {group_name.removeprefix(MASK_PREFIX)}"
