"""A machine's weights block by block, and its states group by group."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax.machine import folding
from bmjax.machine.clamps import ClampArray
from bmjax.machine.layout import Layout, Link
from bmjax.machine.pytree import Machine, Params
from bmjax.machine.sparse import Matrix, Sparse, matmul, symmetric
from bmjax.machine.terms import TERMS, TermShape, lay_out

Flat = TypeVar("Flat", Array, ClampArray)


def restrict(machine: Machine, params: Params) -> Params:
    """`params` with zeros in the entries that are not links of `machine`."""
    weights = {name: params.weights[name] for name in machine.layout.self_weights.values()}
    weights |= {TERMS: params.weights[TERMS]} if machine.layout.terms else {}
    for link in machine.layout.links:
        block = params.weights[link.name]
        if folding.is_folded(machine, link):
            block = jnp.where(folding.is_link(machine.layout.group(link.first)), block, 0)
        elif link.internal and link.name not in machine.edges:
            # A pair counts once, above the diagonal, and a unit's entries have no links among them.
            unit = machine.layout.group(link.first).unit_table.unit
            block = jnp.where(jnp.asarray(unit)[:, None] < unit, block, 0)
        if link.name in machine.masks:
            block = jnp.where(machine.masks[link.name], block, 0)
        weights[link.name] = block
    return Params(weights, params.biases)


def parameter_count(machine: Machine) -> Array:
    ones = restrict(machine, jax.tree.map(jnp.ones_like, machine.params))
    return sum((jnp.count_nonzero(leaf) for leaf in jax.tree.leaves(ones)), jnp.int32(0))


def blocks(machine: Machine) -> Iterator[tuple[Link, Matrix]]:
    """Each link, with its weights as a (size of its first group, size of its second) matrix."""
    machine = folding.unfold(machine)
    weights, sizes = restrict(machine, machine.params).weights, machine.layout.sizes
    for link in machine.layout.links:
        if edges := machine.edges.get(link.name):
            shape = sizes[link.first], sizes[link.second]
            yield link, Sparse(weights[link.name], edges.first, edges.second, shape)
        else:
            yield link, weights[link.name]


def couplings(machine: Machine, name: str) -> Iterator[tuple[str, Matrix]]:
    """Each group linked to `name`, with the weights as a (size of `name`, its size) matrix."""
    for link, block in blocks(machine):
        if link == (name, name):
            yield name, symmetric(block)
        elif link.first == name:
            yield link.second, block
        elif link.second == name:
            yield link.first, block.T


def weighted_sums(machine: Machine, name: str, vectors: dict[str, Array]) -> Array | int:
    """Σ_j w_ij x_j for the entries i of one group, where `vectors` gives x by group."""
    within = Link(name, name)
    if within in machine.layout.links and folding.is_folded(machine, within):
        block = machine.params.weights[within.name]
        return folding.times_vector(machine.layout.group(name), block, vectors[name])
    as_first = (matmul(block, vectors[b]) for (a, b), block in blocks(machine) if a == name)
    as_second = (matmul(vectors[a], block) for (a, b), block in blocks(machine) if b == name)
    return sum(as_first) + sum(as_second)


def outer_product(machine: Machine, link: Link, first: Array, second: Array) -> Array:
    """first_i second_j for two vectors, shaped like the link's weights."""
    if edges := machine.edges.get(link.name):
        return first[edges.first] * second[edges.second]
    if folding.is_folded(machine, link):
        return folding.outer_product(machine.layout.group(link.first), first, second)
    return jnp.outer(first, second)


def entries(machine: Machine) -> Sparse:
    """Every link once, between units numbered as in a flat state."""
    layout = machine.layout
    parts = [(jnp.zeros(0, jnp.float32), *jnp.zeros((2, 0), jnp.int32))]  # There may be no links.
    for link, block in blocks(machine):
        if not isinstance(block, Sparse):
            grid = jnp.indices(block.shape, jnp.int32).reshape(2, -1)
            rows, columns = jnp.triu_indices(len(block), 1) if link.internal else grid
            block = Sparse(block[rows, columns], rows, columns, (len(block), block.shape[1]))
        first, second = (layout.slices[name].start for name in link)
        parts.append((block.values, block.rows + first, block.columns + second))
    values, rows, columns = (jnp.concatenate(part) for part in zip(*parts, strict=True))
    return Sparse(values, rows, columns, (layout.state_size, layout.state_size))


def on_links(machine: Machine, link: Link, first: Array, second: Array) -> Array:
    """Σ_r first_ri second_rj over the rows r of two arrays, shaped like the link's weights."""
    if edges := machine.edges.get(link.name):
        return jnp.sum(first.T[edges.first] * second.T[edges.second], axis=1)
    return matmul(first.T, second)


def split(layout: Layout, states: Flat) -> dict[str, Flat]:
    """Flat states (..., units) by group."""
    return {name: states[..., part] for name, part in layout.slices.items()}


def join(layout: Layout, parts: dict[str, Array]) -> Array:
    """The inverse of `split`. A group that `parts` lacks is filled with zeros."""
    batch = next(iter(parts.values())).shape[:-1]
    return jnp.concatenate(
        [parts.get(g.name, jnp.zeros((*batch, g.size), jnp.float32)) for g in layout.groups],
        axis=-1,
    )


def with_biases(machine: Machine, biases: Array) -> Machine:
    """`machine` with flat `biases` (..., state size). Leading axes give each chain its own."""
    parts = split(machine.layout, biases)
    by_group = {name: parts[name] for name in machine.params.biases}
    return machine.with_params(machine.params._replace(biases=by_group))


def with_terms(
    machine: Machine,
    weights: Any,
    numbers: np.ndarray,
    entries: np.ndarray,
    factors: np.ndarray,
    thresholds: np.ndarray,
) -> Machine:
    """`machine` with these as its terms, whose members are listed as in `Terms`."""
    layout, unit_of_entry = machine.layout, machine.layout.unit_table.unit
    terms = lay_out(numbers, entries, factors, thresholds, unit_of_entry)
    is_member = np.isin(np.arange(layout.state_size), terms.entries)
    groups = tuple(name for name, part in layout.slices.items() if is_member[part].any())
    degree = int(np.bincount(unit_of_entry[terms.entries], minlength=1).max())
    layout = replace(layout, terms=TermShape(len(weights), groups, degree))
    params = machine.params._replace(weights=machine.params.weights | {TERMS: weights})
    return replace(machine.with_params(params), layout=layout, terms=jax.device_put(terms))


def with_products(
    machine: Machine, numbers: np.ndarray, members: np.ndarray, weights: Any
) -> Machine:
    """`with_terms` for products. Each of the `members` is an entry i, or ~i for its complement."""
    layout, entries = machine.layout, np.maximum(members, ~members)
    if entries.max() >= layout.state_size:
        raise ValueError(
            f"a term names unit {entries.max()}, but the units are 0 to {layout.state_size - 1}"
        )
    if not np.array_equal(np.unique(numbers), np.arange(len(weights))):
        raise ValueError("every term needs a weight, and at least one unit")
    units = numbers.astype(np.int64) << 32 | layout.unit_table.unit[entries]
    if len(np.unique(units)) < len(units):
        raise ValueError("a term names one unit twice, or two values of a categorical unit")
    if not np.bincount(numbers, entries >= layout.count("input")).all():
        raise ValueError("a term needs a unit that is no input")
    thresholds = np.bincount(numbers, members >= 0) - 1
    return with_terms(machine, weights, numbers, entries, np.where(members < 0, -1, 1), thresholds)


def without_terms(machine: Machine) -> Machine:
    """The part of `machine` that is pairs and biases."""
    if machine.terms is None:
        return machine
    weights = {name: block for name, block in machine.params.weights.items() if name != TERMS}
    pairwise = machine.with_params(machine.params._replace(weights=weights))
    return replace(pairwise, layout=replace(machine.layout, terms=None), terms=None)
