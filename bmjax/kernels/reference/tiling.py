"""The plan for sweeping a sparse graph: its units cut into tiles that hold no edge.

A tile's units are all updated at once, in two kernel launches. A tile is a colour of the graph,
unless that has hubs which would widen everyone's table of neighbours.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

TILE_COST = 12_000  # its launches take as long as fetching about so many neighbours
MOST_UNROLLED = 40  # past that, tiles of like shape are padded to one, and compiled as a loop


class Band(NamedTuple):
    """Tables of shape (tiles, width, rows). Padding names an edge past the last."""

    neighbours: Any  # their slots
    edges: Any


class Tiling(NamedTuple):
    """Units stand in *slots*: tile after tile, with spare slots in a band's short tiles."""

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
    colours = _colours(starts, targets)
    members = np.split(np.argsort(colours, kind="stable"), np.cumsum(np.bincount(colours))[:-1])
    tiles = [tile for own in members for tile in _by_degree(own, degrees[own])]

    alike = defaultdict(list)
    for number, tile in enumerate(tiles):
        scale = len(tile).bit_length(), int(degrees[tile].max()).bit_length()
        alike[number if len(tiles) <= MOST_UNROLLED else scale].append(tile)
    slots, shapes, used = np.zeros(size, np.int32), [], 0
    for own in alike.values():
        rows, width = max(map(len, own)), max(1, *(degrees[tile].max() for tile in own))
        shapes.append((used, len(own), width, rows))
        for tile in own:
            slots[tile] = used + np.arange(len(tile))
            used += rows
    units = np.zeros(used, np.int32)
    units[slots] = np.arange(size)

    bands, columns, places = [], np.arange(len(sources)) - starts[sources], slots[sources]
    for start, *shape in shapes:
        band = Band(np.zeros(shape, np.int32), np.full(shape, len(first), np.int32))
        ends = np.flatnonzero((places >= start) & (places < start + shape[0] * shape[2]))
        tile, row = np.divmod(places[ends] - start, shape[2])
        band.neighbours[tile, columns[ends], row] = slots[targets[ends]]
        band.edges[tile, columns[ends], row] = order[ends] % max(len(first), 1)
        bands.append(band)
    return Tiling(units, slots, tuple(bands))


def _by_degree(members: np.ndarray, degrees: np.ndarray) -> list[np.ndarray]:
    """Part the units of low degree from the others, for as long as that saves a tile's cost."""
    widths, counts = np.unique(degrees, return_counts=True)
    savings = np.cumsum(counts) * (widths[-1] - widths)
    if savings.max() <= max(TILE_COST, len(members) * widths[-1] / 4):
        return [members]
    low = degrees <= widths[savings.argmax()]
    return [tile for part in (low, ~low) for tile in _by_degree(members[part], degrees[part])]


def _colours(starts: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Two if the graph has no odd cycle. Else the fewer of that try's and of taking hubs first."""
    colours = _first_fit(range(len(starts) - 1), starts, targets, breadth_first=True)
    if colours.max() < 2:
        return colours
    hubs_first = np.argsort(-np.diff(starts), kind="stable").tolist()
    return min(colours, _first_fit(hubs_first, starts, targets, breadth_first=False), key=np.max)


def _first_fit(
    order: Any, starts: np.ndarray, targets: np.ndarray, *, breadth_first: bool
) -> np.ndarray:
    """Give each unit the first colour that no neighbour has."""
    unseen, queued = -2, -1
    colours, bounds = [unseen] * (len(starts) - 1), starts.tolist()
    for root in order:
        queue = [root] if colours[root] == unseen else []
        for unit in queue:
            taken = set()
            for other in targets[bounds[unit] : bounds[unit + 1]].tolist():
                if breadth_first and colours[other] == unseen:
                    colours[other] = queued
                    queue.append(other)
                taken.add(colours[other])
            colour = 0
            while colour in taken:
                colour += 1
            colours[unit] = colour
    return np.array(colours)
