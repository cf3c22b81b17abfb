"""Greedy layer-wise pretraining of a deep machine (Hinton, Osindero and Teh, 2006).

A deep machine that starts with all its layers at random learns its first one poorly, since noise
from above drowns the data. Here it grows instead: the first hidden layer learns as a restricted
machine, and every further one joins the layers that have learned.

A layer joins as noisy copies of the one below. Summing a copy out only shifts the bias of its
original, so no stage loses the likelihood of the one before. Any further weight of a copy then acts
at once as a link between two units below, of either sign. With small weights alone, that effect
would be of second order, and the layer would hardly learn. Unlike the method of Salakhutdinov and
Hinton (2009), this doubles or halves no weight.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bmjax import checks
from bmjax.learning.fitting import fit
from bmjax.machine import Group, Layout, Link, Machine, Params, weighted_sums
from bmjax.machine.clamps import Known
from bmjax.machine.units.binary import Binary
from bmjax.randomness import checked_key

COPY_WEIGHT = 4.0  # A copy agrees with its original 88% of the time, and the chains still mix.


def pretrain(key: Array, machine: Machine, rows: Known, **options: Any) -> Machine:
    """Learn all the hidden groups of `machine` but the last, adding one at a time.

    Then learn the whole with `fit`, at a lower rate.

    Args:
        key: A JAX random key of any kind.
        machine: An untrained machine with two or more hidden groups, the lowest first.
        rows: As for `fit`.
        options: Keywords of `fit`, such as `steps`, for every stage.

    >>> deep = bmjax.architectures.deep(key, 2, [3, 2])
    >>> start = bmjax.pretrain(key, deep, rows, steps=100)
    >>> bmjax.fit(key, start, rows, steps=100, rate=0.003).status
    'finished'
    """
    checks.require_eager("pretrain", key=key, machine=machine, rows=rows)
    machine.layout.require_pairs("pretrain")
    layers = machine.layout.names("hidden")
    if len(layers) < 2:
        raise ValueError(f"pretraining needs two or more hidden groups, got {len(layers)}")
    learned = _without_groups(machine, layers[1:])
    for depth in range(1, len(layers)):
        stage = fit(jax.random.fold_in(checked_key(key), depth), learned, rows, **options)
        learned = _add_layer(stage.machine, _without_groups(machine, layers[depth + 1 :]))
        options |= {"match_biases": False}
    return learned


def _without_groups(machine: Machine, names: tuple[str, ...]) -> Machine:
    """`machine` without these groups and their links."""
    groups = tuple(group for group in machine.layout.groups if group.name not in names)
    links = tuple(link for link in machine.layout.links if not set(link) & set(names))
    removed = {*names, *(link.name for link in machine.layout.links if link not in links)}

    def remaining(arrays: dict[str, Any]) -> dict[str, Any]:
        return {name: array for name, array in arrays.items() if name not in removed}

    params = Params(*map(remaining, machine.params))
    masks, edges = remaining(machine.masks), remaining(machine.edges)
    return Machine(Layout(groups, links), params, machine.offset, masks, edges, machine.encoding)


def _add_layer(lower: Machine, deeper: Machine) -> Machine:
    """`deeper`, which has one more hidden group, with all that `lower` has learned."""
    top = deeper.layout.groups[-1]
    deeper = _with_copies(deeper, lower.layout.groups[-1], top)
    layout = Layout((*lower.layout.groups, top), deeper.layout.links)  # `fit` may have set scales.
    means = {name: jnp.zeros(size, "f") for name, size in layout.sizes.items()}
    means[top.name] = jnp.asarray(top.conditional.uniform_mean())
    biases = {
        name: bias - weighted_sums(deeper, name, means)
        for name, bias in lower.params.biases.items()
    }
    params = Params(deeper.params.weights | lower.params.weights, deeper.params.biases | biases)
    modes = lower.modes
    if modes is not None:
        modes = jnp.hstack([modes, jnp.tile(means[top.name], (len(modes), 1))])
    return replace(deeper, layout=layout, params=params, encoding=lower.encoding, modes=modes)


def _with_copies(machine: Machine, below: Group, top: Group) -> Machine:
    """Tie each unit of `top` to the same unit of `below`, if they are binary and densely linked."""
    name, (weights, biases) = Link(below.name, top.name).name, machine.params
    are_binary = all(isinstance(group.conditional, Binary) for group in (below, top))
    if not are_binary or name not in weights or name in machine.edges:
        return machine
    ties = COPY_WEIGHT * jnp.eye(below.size, top.size, dtype="f") * machine.masks.get(name, 1)
    weights = weights | {name: weights[name] + ties}
    biases = biases | {top.name: biases[top.name] - ties.sum(axis=0) / 2}
    return machine.with_params(Params(weights, biases))
