"""Parts of an image, which of them touch, and how touching parts are joined."""

from dataclasses import dataclass

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.jit import kernel, lean_routine


@dataclass(frozen=True, eq=False)
class Graph:
    """Every value is a mean, so that the graph of joined parts follows from this one.

    Attributes
    ----------
    sizes, values
        For each part: how many cells it holds, and a row of numbers that describe it.
    pairs
        Shape (borders, 2): the parts that touch.
    lengths, contrasts
        For each border: its extent, and a row of numbers that describe it.
    """

    sizes: Array
    values: Array
    pairs: Array
    lengths: Array
    contrasts: Array

    @property
    def count(self) -> int:
        return len(self.sizes)

    def joined(self, groups: Array) -> "Graph":
        """The graph of the groups, which number the parts from 0 without gaps."""
        count = int(groups.max()) + 1
        sizes, values = group_means(groups, count, self.sizes, self.values)
        borders = _joined_borders(groups, count, self.pairs, self.lengths, self.contrasts)
        return Graph(sizes, values, *borders)

    def cheapest_groups(self, costs: Array, share: float, limit: float = np.inf) -> Array:
        """Let a share of the parts, those with the cheapest borders, each cross its cheapest.

        No border that costs more than `limit` is crossed.
        """
        borders, least = _cheapest_borders(self.count, self.pairs, costs)
        rank = int(share * (self.count - 1))
        return _groups(self.pairs, borders, least, min(np.partition(least, rank)[rank], limit))


@kernel
def group_means(groups: Array, count: int, sizes: Array, values: Array) -> tuple[Array, Array]:
    """Each group's size, and the mean of its rows."""
    totals, means = np.zeros(count, np.float32), np.zeros((count, values.shape[1]), values.dtype)
    for i in range(len(groups)):
        group = np.uint32(groups[i])
        totals[group] += sizes[i]
        share = sizes[i] / totals[group]
        for k in range(values.shape[1]):
            means[group, k] += (values[i, k] - means[group, k]) * share
    return totals, means


@kernel
def squared_gaps(values: Array, pairs: Array) -> Array:
    """The squared distance between the rows of each pair."""
    gaps = np.empty(len(pairs), np.float32)
    for border in range(len(pairs)):
        a, b, total = np.uint32(pairs[border, 0]), np.uint32(pairs[border, 1]), np.float32(0)
        for k in range(values.shape[1]):
            total += (values[a, k] - values[b, k]) ** 2
        gaps[border] = total
    return gaps


@kernel
def _cheapest_borders(count: int, pairs: Array, costs: Array) -> tuple[Array, Array]:
    borders, least = np.full(count, -1, np.int32), np.full(count, np.inf, np.float32)
    for border in range(len(pairs)):
        for side in range(2):
            part = np.uint32(pairs[border, side])
            cheaper = costs[border] < least[part]
            borders[part] = border if cheaper else borders[part]
            least[part] = min(least[part], costs[border])
    return borders, least


@lean_routine
def _root(parents: Array, part: int) -> int:
    while parents[part] != part:
        parents[part] = parents[parents[part]]
        part = parents[part]
    return part


@kernel
def _groups(pairs: Array, borders: Array, least: Array, limit: float) -> Array:
    parents = np.arange(len(borders)).astype(np.int32)
    for part in range(len(borders)):
        if borders[part] >= 0 and least[part] <= limit:
            a, b = _root(parents, pairs[borders[part], 0]), _root(parents, pairs[borders[part], 1])
            parents[max(a, b)] = min(a, b)
    groups, count = np.empty(len(parents), np.int32), 0
    for part in range(len(parents)):  # A parent comes before its children.
        groups[part] = count if parents[part] == part else groups[parents[part]]
        count += parents[part] == part
    return groups


@kernel
def _joined_borders(
    groups: Array, count: int, pairs: Array, lengths: Array, contrasts: Array
) -> tuple[Array, Array, Array]:
    # The borders that are left are chained by their lower group, so that repeats meet.
    heads, following, left = np.full(count, -1, np.int32), np.empty(len(pairs), np.int32), 0
    for border in range(len(pairs)):
        a, b = groups[pairs[border, 0]], groups[pairs[border, 1]]
        if a != b:
            following[border], heads[min(a, b)] = heads[min(a, b)], border
            left += 1
    joined, totals = np.empty((left, 2), np.int32), np.zeros(left, np.float32)
    means = np.zeros((left, contrasts.shape[1]), np.float32)
    slots, used = np.full(count, -1, np.int32), 0
    for low in range(count):
        first, border = used, heads[low]
        while border >= 0:
            high = max(groups[pairs[border, 0]], groups[pairs[border, 1]])
            if slots[high] < first:
                slots[high], joined[used, 0], joined[used, 1] = used, low, high
                used += 1
            slot = slots[high]
            totals[slot] += lengths[border]
            for k in range(contrasts.shape[1]):
                means[slot, k] += (contrasts[border, k] - means[slot, k]) * (
                    lengths[border] / totals[slot]
                )
            border = following[border]
    return joined[:used], totals[:used], means[:used]
