"""The plan for sweeping a sparse graph: its units cut into tiles, with no edge within a tile.

A tile's units are all updated at once, in a kernel launch or two. A tile is a colour of the graph,
or a part of one if its hubs would widen every other unit's table of neighbours. A band is a stack
of tiles of one shape, which compiles as one loop.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from bmjax.machine.units.categorical import UnitTable

TILE_COST_IN_FETCHES = 12_000  # A tile's launches take as long as fetching this many neighbours.
MAX_UNROLLED_TILES = 40  # With more, tiles of similar shape are padded to one and share a band.


class Band(NamedTuple):
    """Tables of shape (tiles, width, rows): for each row's entry, up to `width` of its edges."""

    neighbours: Any  # The slot at the edge's other end.
    edges: Any  # The edge's number. Padding has the number after the last.


class Tiling(NamedTuple):
    """A group's entries are reordered into *slots*, tile after tile.

    A tile of categorical units holds all their first values, then all their second, and so on.
    Short tiles, and units with fewer values than the widest, leave spare slots.
    """

    units: Any  # (slots,): the entry in each slot. A spare slot has entry 0.
    slots: Any  # (entries,): the slot of each entry.
    bands: tuple[Band, ...]


def tiling(first: np.ndarray, second: np.ndarray, table: UnitTable) -> Tiling:
    """The plan for the units of `table`, with distinct edges from entries `first` to `second`."""
    size, widest = len(table.unit), table.indices.shape[1]
    ends = _adjacency(first, second, size)
    degrees = np.maximum.reduceat(np.diff(ends.starts), table.indices[:, 0])
    colours = _colours(ends if widest == 1 else _unit_adjacency(first, second, table))
    members = np.split(np.argsort(colours, kind="stable"), np.cumsum(np.bincount(colours))[:-1])
    tiles = [tile for colour in members for tile in _split_by_degree(colour, degrees[colour])]

    tiles_by_band = defaultdict(list)
    for number, tile in enumerate(tiles):
        scale = len(tile).bit_length(), int(degrees[tile].max()).bit_length()
        tiles_by_band[number if len(tiles) <= MAX_UNROLLED_TILES else scale].append(tile)
    slots_by_unit, shapes, slot_count = np.zeros_like(table.indices), [], 0
    for band_tiles in tiles_by_band.values():
        length = max(map(len, band_tiles))
        width = max(1, *(degrees[tile].max() for tile in band_tiles))
        shapes.append((slot_count, len(band_tiles), width, widest * length))
        for tile in band_tiles:
            first_slots = slot_count + np.arange(len(tile))
            slots_by_unit[tile] = first_slots[:, None] + length * np.arange(widest)
            slot_count += widest * length
    slots, units = slots_by_unit[table.valid], np.zeros(slot_count, np.int32)
    units[slots] = np.arange(size)

    bands = []
    for start, tile_count, width, rows in shapes:
        band_slots = start + np.arange(tile_count * rows, dtype=np.int32).reshape(-1, 1, rows)
        entries = units[band_slots]
        places = ends.starts[entries] + np.arange(width, dtype=np.int32)[:, None]
        exists = (places < ends.starts[entries + 1]) & (slots[entries] == band_slots)
        band = Band(np.zeros(places.shape, np.int32), np.full(places.shape, len(first), np.int32))
        places = places[exists]
        band.neighbours[exists] = slots[ends.targets[places]]
        band.edges[exists] = ends.edges[places]
        bands.append(band)
    return Tiling(units, slots, tuple(bands))


class Adjacency(NamedTuple):
    """Compressed sparse rows: node i has the edge ends from `starts[i]` up to `starts[i + 1]`."""

    starts: np.ndarray
    targets: np.ndarray  # The node at the other end.
    edges: np.ndarray  # The edge's number.


def _adjacency(first: np.ndarray, second: np.ndarray, size: int) -> Adjacency:
    sources, targets = np.concatenate([first, second]), np.concatenate([second, first])
    order = np.argsort(sources, kind="stable").astype(np.int32)
    starts = np.cumsum(np.bincount(sources + 1, minlength=size + 1), dtype=np.int32)
    return Adjacency(starts, targets[order], order % max(len(first), 1))


def _unit_adjacency(first: np.ndarray, second: np.ndarray, table: UnitTable) -> Adjacency:
    """The graph of categorical units, in which a run of edges between the same two counts once."""
    first, second = table.unit[first], table.unit[second]
    is_new = (np.diff(first, prepend=-1) != 0) | (np.diff(second, prepend=-1) != 0)
    return _adjacency(first[is_new], second[is_new], len(table.sizes))


def _split_by_degree(members: np.ndarray, degrees: np.ndarray) -> list[np.ndarray]:
    """Split the units of low degree from the others, while that saves more than a tile costs."""
    widths, counts = np.unique(degrees, return_counts=True)
    savings = np.cumsum(counts) * (widths[-1] - widths)
    if savings.max() <= max(TILE_COST_IN_FETCHES, len(members) * widths[-1] / 4):
        return [members]
    low = degrees <= widths[savings.argmax()]
    return [tile for part in (low, ~low) for tile in _split_by_degree(members[part], degrees[part])]


def _colours(graph: Adjacency) -> np.ndarray:
    """A colouring: breadth first, or by falling degree (Welsh-Powell) if that takes fewer colours.

    Breadth first finds two colours whenever the graph is bipartite.
    """
    starts, targets, _ = graph
    colours = _greedy_colours(range(len(starts) - 1), starts, targets, breadth_first=True)
    if colours.max() < 2:
        return colours
    hubs_first = np.argsort(-np.diff(starts), kind="stable").tolist()
    by_degree = _greedy_colours(hubs_first, starts, targets, breadth_first=False)
    return min(colours, by_degree, key=np.max)


def _greedy_colours(
    order: Any, starts: np.ndarray, targets: np.ndarray, *, breadth_first: bool
) -> np.ndarray:
    """Greedy colouring: give each unit in turn the first colour that no neighbour has."""
    unvisited, queued = -2, -1
    colours, bounds = [unvisited] * (len(starts) - 1), starts.tolist()
    for root in order:
        queue = [root] if colours[root] == unvisited else []
        for unit in queue:
            taken = set()
            for other in targets[bounds[unit] : bounds[unit + 1]].tolist():
                if breadth_first and colours[other] == unvisited:
                    colours[other] = queued
                    queue.append(other)
                taken.add(colours[other])
            colour = 0
            while colour in taken:
                colour += 1
            colours[unit] = colour
    return np.array(colours)
