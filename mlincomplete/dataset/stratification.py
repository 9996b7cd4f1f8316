"""Iterative stratification (Sechidis, Tsoumakas and Vlahavas, 2011), for groups of rows and partly known labels."""

import heapq

import numpy as np

from mlincomplete.numerics.arrays import NEGATIVE, POSITIVE, UNKNOWN, Array


def assign_partitions(labels: Array, groups: Array, sizes: Array, rng: np.random.Generator) -> Array:
    """Return int (row_count,): each row's partition. The rows of a group share one.

    labels: int8 (row_count, label_count). groups: (row_count,), consecutive indices from 0, with at least one group
    per partition. sizes: (partition_count,), positive row counts that sum to row_count; they are met exactly if
    every group has one row. Partition 0 gets a row of each stratum first if it is larger than all others.
    """
    strata = _build_strata(labels)
    totals = strata.sum(axis=1)
    fractions = sizes / len(labels)
    group_sizes = np.bincount(groups)
    group_partitions = np.full(len(group_sizes), -1)
    capacities = sizes.tolist()
    counts = np.zeros((len(sizes), len(strata)), np.int64)
    is_pending = np.ones(len(labels), bool)
    remaining = totals.copy()
    prefers_first = len(sizes) > 1 and bool((sizes[0] > sizes[1:] + 1).all())
    while remaining.any():
        stratum = int(np.where(remaining > 0, remaining, len(labels) + 1).argmin())
        members, member_counts = np.unique(groups[strata[stratum] & is_pending], return_counts=True)
        order = rng.permutation(len(members))
        members = members[order]
        # Rounding favours the partitions that are short of rows; the term is below 0.5, so it decides nothing else.
        shortfalls = capacities - fractions * np.count_nonzero(is_pending) + rng.uniform(0, 1e-6, len(sizes))
        demands = fractions * totals[stratum] - counts[:, stratum] + shortfalls / (2 + 2 * np.abs(shortfalls))
        if prefers_first and not counts[0, stratum]:
            demands[0] = max(demands[0], demands[1:].max() + 1e-9)
        group_partitions[members] = _distribute_groups(member_counts[order], group_sizes[members], demands, capacities)
        rows = np.flatnonzero(is_pending & (group_partitions[groups] >= 0))
        is_pending[rows] = False
        row_partitions = group_partitions[groups[rows]]
        for partition in np.unique(row_partitions):
            counts[partition] += strata[:, rows[row_partitions == partition]].sum(axis=1)
        remaining = totals - counts.sum(axis=0)
    _fill_empty_partitions(group_partitions, group_sizes, len(sizes))
    return group_partitions[groups]


def _build_strata(labels: Array) -> Array:
    """Return bool (stratum_count, row_count): each label's positives, its negatives if rarer, labelled rows, all."""
    positive = labels.T == POSITIVE
    negative = labels.T == NEGATIVE
    rare_negative = negative[negative.sum(axis=1) < positive.sum(axis=1)]
    return np.vstack([positive, rare_negative, (labels != UNKNOWN).any(axis=1), np.ones(len(labels), bool)])


def _distribute_groups(member_counts: Array, group_sizes: Array, demands: Array, capacities: list[int]) -> list[int]:
    """Return for each group the partition of highest demand that has capacity for it. Updates `capacities`."""
    heap = [(-demand, partition) for partition, demand in enumerate(demands.tolist())]
    heapq.heapify(heap)
    partitions = []
    for member_count, size in zip(member_counts.tolist(), group_sizes.tolist()):
        skipped = []
        while heap and capacities[heap[0][1]] < size:
            if capacities[(entry := heapq.heappop(heap))[1]] > 0:
                skipped.append(entry)
        if heap:
            priority, partition = heap[0]
            heapq.heapreplace(heap, (priority + member_count, partition))
        else:
            partition = capacities.index(max(capacities))
        for entry in skipped:
            heapq.heappush(heap, entry)
        capacities[partition] -= size
        partitions.append(partition)
    return partitions


def _fill_empty_partitions(group_partitions: Array, group_sizes: Array, partition_count: int) -> None:
    """Move the smallest group that is not alone in its partition into each empty partition, in place."""
    for partition in np.setdiff1d(np.arange(partition_count), group_partitions):
        movable = np.flatnonzero(np.bincount(group_partitions)[group_partitions] > 1)
        group_partitions[movable[group_sizes[movable].argmin()]] = partition
