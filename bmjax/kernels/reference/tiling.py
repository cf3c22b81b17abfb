"""The plan for sweeping a sparse graph: its units cut into tiles that hold no edge.

A tile's units can all be updated at once. They are first sorted into bands of similar degree, so
that a hub does not widen everyone's table. Each band is coloured, and its colours are cut into
tiles of one size, which a single compiled loop runs through.
"""

from typing import Any, NamedTuple

import numpy as np

CHUNK = 24  # the most neighbours that one compiled step adds up; wider tables take several
# What else costs time, counted in neighbours: a unit's noise, and starting a tile.
UNIT_COST, TILE_COST = 16, 300
BAND_SAVING = 0.04  # a band is compiled by itself only if that saves this share of a sweep
EVENING_ROUNDS = 2


class Band(NamedTuple):
    """Tables of shape (tiles, width, rows). Padding names an edge past the last."""

    neighbours: Any  # their slots
    edges: Any


class Tiling(NamedTuple):
    """Units stand in *slots*: tile after tile, with a few spare slots in short tiles."""

    units: Any  # (slots,)
    slots: Any  # (units,)
    bands: tuple[Band, ...]


def tiling(first: np.ndarray, second: np.ndarray, size: int) -> Tiling:
    """The plan for `size` units and distinct edges from `first` to `second`."""
    sources, targets = np.concatenate([first, second]), np.concatenate([second, first])
    order = np.argsort(sources, kind="stable")
    sources, targets = sources[order], targets[order]
    degrees = np.bincount(sources, minlength=size)
    starts = np.concatenate([[0], np.cumsum(degrees)])
    widths = _widths(degrees)
    band_of = np.searchsorted(widths, degrees)

    slots, shapes, used = np.zeros(size, np.int32), [], 0
    for number, width in enumerate(widths):
        members = np.flatnonzero(band_of == number)
        own, tiles, rows = _band_slots(members, starts, targets, width + UNIT_COST)
        slots[members] = used + own
        shapes.append((used, tiles, width, rows))
        used += tiles * rows
    units = np.zeros(used, np.int32)
    units[slots] = np.arange(size)

    bands, columns = [], np.arange(len(sources)) - starts[sources]
    for number, (start, *shape) in enumerate(shapes):
        band = Band(np.zeros(shape, np.int32), np.full(shape, len(first), np.int32))
        ends = np.flatnonzero(band_of[sources] == number)
        tile, row = np.divmod(slots[sources[ends]] - start, shape[-1])
        band.neighbours[tile, columns[ends], row] = slots[targets[ends]]
        band.edges[tile, columns[ends], row] = order[ends] % max(len(first), 1)
        bands.append(band)
    return Tiling(units, slots, tuple(bands))


def chunks(width: int) -> int:
    return -(-width // CHUNK)


def _widths(degrees: np.ndarray) -> list[int]:
    """The bands' widths, rising. Neighbouring bands are merged while that costs little."""
    widths, counts = np.unique(np.maximum(degrees, 1), return_counts=True)
    worth = max(BAND_SAVING * np.sum(counts * (widths + UNIT_COST)), 4 * TILE_COST)
    while len(widths) > 1:
        padding = counts[:-1] * np.diff(widths)
        if padding[k := padding.argmin()] > worth:
            break
        counts[k + 1] += counts[k]
        widths, counts = np.delete(widths, k), np.delete(counts, k)
    return [-(-width // chunks(width)) * chunks(width) for width in widths.tolist()]


def _band_slots(
    members: np.ndarray, starts: np.ndarray, targets: np.ndarray, row_cost: int
) -> tuple[np.ndarray, int, int]:
    """Each member's slot within its band, and the band's tiles and rows."""

    def cost(colours: np.ndarray) -> int:
        sizes = np.bincount(colours)
        return len(sizes) * (sizes.max() * row_cost + TILE_COST)

    colours = _evened(_colours(members, starts, targets, len(members)), members, starts, targets)
    # Where many slots are still spare, colour again with a cap.
    for share in (1, 4):
        count = colours.max() + 1
        if count * np.bincount(colours).max() > 1.1 * len(members):
            capped = _colours(members, starts, targets, -(-len(members) // (share * count)))
            colours = min(colours, capped, key=cost)
    sizes, order = np.bincount(colours), np.argsort(colours, kind="stable")
    rows = np.empty(len(members), int)
    rows[order] = np.arange(len(members)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return colours * sizes.max() + rows, len(sizes), int(sizes.max())


def _colours(members: np.ndarray, starts: np.ndarray, targets: np.ndarray, cap: int) -> np.ndarray:
    """Give each member the first colour that no neighbour has, and fewer than `cap` units.

    Members are taken breadth first, so a graph with no odd cycle needs two colours.
    """
    outside, unseen, queued = -3, -2, -1
    marks = np.full(len(starts) - 1, outside)
    marks[members] = unseen
    colours, bounds, sizes = marks.tolist(), starts.tolist(), [0]
    available = [0]  # the last is always unused
    for root in members.tolist():
        queue = [root] if colours[root] == unseen else []
        for unit in queue:
            taken = set()
            for other in targets[bounds[unit] : bounds[unit + 1]].tolist():
                if colours[other] == unseen:
                    colours[other] = queued
                    queue.append(other)
                taken.add(colours[other])
            colours[unit] = colour = next(c for c in available if c not in taken)
            if not sizes[colour]:
                available.append(len(sizes))
                sizes.append(0)
            sizes[colour] += 1
            if sizes[colour] == cap:
                available.remove(colour)
    return np.array(colours)[members]


def _evened(
    colours: np.ndarray, members: np.ndarray, starts: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Move members from colours above the mean size to the smallest that no neighbour has."""
    marks = np.full(len(starts) - 1, -1)
    marks[members] = colours
    sizes = np.bincount(colours).tolist()
    mean = -(-len(members) // len(sizes))
    for _ in range(EVENING_ROUNDS):
        for unit, own in zip(members.tolist(), marks[members].tolist(), strict=True):
            if sizes[own] > mean:
                taken = set(marks[targets[starts[unit] : starts[unit + 1]]].tolist())
                marks[unit] = new = min(set(range(len(sizes))) - taken, key=sizes.__getitem__)
                sizes[own] -= 1
                sizes[new] += 1
    return marks[members]
