"""Terms of any order as users write them: dictionaries of products."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import jax
import numpy as np

from bmjax import checks
from bmjax.machine import Machine, precision
from bmjax.machine.terms import TERMS
from bmjax.machine.weight_blocks import with_products

Product = tuple[int, ...]  # Entries of a state, where ~i stands for the complement 1 - s_i.


def add_terms(machine: Machine, terms: Mapping[Any, float]) -> Machine:
    """`machine` with more terms, written as for `from_terms`. `fit` learns their weights too.

    The numbers are places in a state, so a value of a categorical unit has one. The new weights
    stand at the end of `params.weights["terms"]`, in their order.

    >>> print(bmjax.energy(bmjax.add_terms(machine, {(0, ~1): 3}), [1, 0]))
    -2.0
    """
    checks.require_concrete(machine=machine)
    products = merged_products(terms)
    if () in products:
        raise ValueError("a term that is added needs at least one unit")
    return add_products(machine, products)


def to_terms(machine: Machine) -> dict[Product, float]:
    """The terms in `params.weights["terms"]`, in that order. `to_edges` cannot list those.

    >>> bmjax.to_terms(bmjax.from_terms({(2, 0, 1): 1.5}))
    {(0, 1, 2): 1.5}
    """
    checks.require_concrete(machine=machine)
    if machine.terms is None:
        return {}
    arrays = machine.named_arrays() | precision.valid_originals(machine)
    weights = np.asarray(arrays[f"weights/{TERMS}"]).tolist()
    members: list[list[int]] = [[] for _ in weights]
    for number, entry, factor in zip(
        *(np.asarray(x).tolist() for x in machine.terms[:3]), strict=True
    ):
        members[number].append(entry if factor > 0 else ~entry)
    return dict(zip(map(tuple, members), weights, strict=True))


def _as_tuple(key: Any) -> tuple:
    members = tuple(key) if isinstance(key, tuple | frozenset) else None
    if members is None or not all(isinstance(member, Integral) for member in members):
        raise ValueError(f"a term must be a tuple of unit numbers, such as (0, 1, 2), got {key!r}")
    return tuple(map(int, members))


def merged_products(terms: Mapping[Any, float]) -> dict[Product, float]:
    """Each product once, with its units in order. One with a unit and its complement is 0."""
    if not isinstance(terms, Mapping):
        raise ValueError("terms must be a dictionary, such as {(0, 1, 2): 1.5}")
    checks.require_concrete(terms=list(terms.values()))
    coefficients = checks.precise(list(terms.values()), "the terms' coefficients")
    if coefficients.ndim != 1:
        raise ValueError("each term needs one number as its coefficient")
    products: dict[Product, float] = {}
    for key, coefficient in zip(terms, coefficients.tolist(), strict=True):
        members = set(_as_tuple(key))
        if not any(~member in members for member in members):
            product = tuple(sorted(members, key=lambda member: max(member, ~member)))
            products[product] = products.get(product, 0.0) + coefficient
    return products


def add_products(machine: Machine, new: dict[Product, float]) -> Machine:
    """`add_terms` for `merged_products`."""
    if not new:
        return machine
    products, originals = to_terms(machine), precision.valid_originals(machine)
    for product, weight in new.items():
        products[product] = products.get(product, 0.0) + weight
    numbers = np.repeat(np.arange(len(products)), list(map(len, products)))
    members = np.array([member for product in products for member in product], np.int64)
    weights = np.array(list(products.values()))
    rounded = jax.device_put(checks.finite(weights, "the terms' coefficients"))
    extended = replace(with_products(machine, numbers, members, rounded), modes=None)
    originals = {name: x for name, x in originals.items() if name != f"weights/{TERMS}"}
    if np.any(weights != np.asarray(rounded)):
        originals[f"weights/{TERMS}"] = weights
    return precision.with_originals(extended, originals)
