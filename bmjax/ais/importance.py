"""The chains of annealed importance sampling, from independent units to a machine or back.

The path is E_β = β E - (1 - β) base · s. Unlinked groups are summed out of the weights.
The base is (units,), or has a row for each chain. The terms among Gaussian units keep their full
strength all the way, so that every distribution on the path exists.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import devices, kernels
from bmjax.exact.enumeration import heaviest_independent_set
from bmjax.machine import Layout, Machine, Params, blocks, gaussians, matmul, split
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import energy
from bmjax.sampling.chains import run_chains

WORK_BETWEEN_INTERRUPTS = 2e10


def step_work(machine: Machine) -> int:
    """About how many multiplications one step of one chain costs; a random number counts as 300."""
    weights = sum(block.size for block in machine.params.weights.values())
    return 3 * weights + 300 * machine.layout.state_size


def log_weights(
    key: Array,
    machine: Machine,
    base: Array,
    clamp: ClampArray,
    steps: int,
    data: ClampArray | None,
) -> np.ndarray:
    """For each row of `clamp`, one chain's log of an unbiased estimate of Z, or of 1 / Z.

    It is the second if `data` gives the clamps to start at. Those chains first run at β = 1,
    clamped and then free, for a tenth of the `steps`.
    """
    layout, keys = machine.layout, jax.random.split(key, 4)
    held, summed = _roles(layout, clamp)
    stride = devices.stride()
    segment = partial(_segment, held=held, summed=summed, stride=stride)
    states, log_base = _start(keys[0], machine, base, clamp if data is None else data, clamp)
    path, total = (0.0, 1 / steps), np.asarray(log_base, np.float64) - float(machine.offset)
    if data is not None:
        for stage_key, stage_clamp in ((keys[1], data), (keys[2], clamp)):
            for span in devices.spans(0, 1 + steps // 20, stride):
                states, _ = segment(
                    stage_key, machine, base, states, stage_clamp, (1.0, 0.0), *span
                )
        path, total = (1.0, -1 / steps), -total
    length = int(np.clip(WORK_BETWEEN_INTERRUPTS / (step_work(machine) * len(clamp)), 1, 1000))
    for part in devices.spans(0, steps, max(length - length % (stride or 1), stride or 1)):
        gains = []
        for span in devices.spans(*part, stride):
            states, gain = segment(keys[3], machine, base, states, clamp, path, *span)
            gains.append(gain)
        total = total + np.sum(jax.device_get(gains), axis=0, dtype=np.float64)
    return total


def _roles(layout: Layout, clamp: ClampArray) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The groups that are wholly clamped, and the largest set of others that sums out."""
    loose = [name for name, part in layout.slices.items() if clamp[:, part].free.any()]
    sizes: dict[str, float] = {n: layout.sizes[n] for n in loose if n not in layout.gaussian}
    summed = heaviest_independent_set(layout, sizes)
    return tuple(name for name in layout.slices if name not in loose), summed


@jax.jit
def _start(
    key: Array, machine: Machine, base: Array, at: ClampArray, clamp: ClampArray
) -> tuple[Array, Array]:
    """States from the base given `at`, and its log Z given `clamp`."""
    layout, units = machine.layout, machine.layout.conditional()
    states, log_sums = units.sample(key, base, at), units.log_normalizer(base, clamp)
    if not layout.gaussian:
        return states, log_sums.sum(axis=-1)
    real = layout.within(layout.gaussian)
    first = _between(machine, split(layout, jnp.broadcast_to(base, clamp.shape)), jnp.float32(0))
    shape = len(at), real.sum()
    noise = jax.random.normal(jax.random.fold_in(key, 1), shape, jnp.float32)
    states, known = gaussians.redrawn(first, states, at.free, noise)[0], clamp.values * real
    own = energy(_between(machine, split(layout, jnp.zeros(len(real), "f")), jnp.float32(0)), known)
    integrals = gaussians.redrawn(first, known.astype(jnp.float32), clamp.free)[1]
    discrete = jnp.sum(log_sums, axis=-1, where=~real[layout.unit_table.indices[:, 0]])
    return states, discrete + integrals + jnp.sum(base * known, axis=-1) + machine.offset - own


def _between(machine: Machine, bases: dict[str, Array], beta: Array) -> Machine:
    weights, biases = jax.tree.map(lambda leaf: beta * leaf, machine.params)
    weights |= {name: machine.params.weights[name] for name in machine.layout.quadratic}
    biases = {name: bias + (1 - beta) * bases[name] for name, bias in biases.items()}
    return machine.with_params(Params(weights, biases))


@devices.program
def _segment(
    key: Array,
    machine: Machine,
    base: Array,
    states: Array,
    clamp: ClampArray,
    path: tuple[float, float],
    start: int,
    stop: int,
    *,
    held: tuple[str, ...],
    summed: tuple[str, ...],
    stride: int | None,
) -> tuple[Array, Array]:
    """Steps `start` to `stop` of the path β_k = path[0] + k × path[1], and their log weight."""
    layout = machine.layout
    bases, clamps = split(layout, base), split(layout, clamp)

    def step(number: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        states, total = carry
        old, new = (path[0] + k * path[1] for k in (number, number + 1))
        linear, gaps = _exponents(machine, bases, split(layout, states), summed)
        total += (new - old) * linear
        for name in summed:
            units, rise = layout.group(name).conditional, gaps[name] - bases[name]
            before, after = (
                units.log_normalizer(bases[name] + b * rise, clamps[name]) for b in (old, new)
            )
            total += jnp.sum(after - before, axis=-1)
        between = kernels.prepare(_between(machine, bases, new))
        # The weights ignored the summed groups' states, so those must be drawn afresh first.
        step_key, once = jax.random.fold_in(key, number), jnp.ones(1, jnp.float32)
        return run_chains(step_key, between, states, clamp, once, held=held, first=summed), total

    return devices.loop(start, stop, step, (states, jnp.zeros(len(states), jnp.float32)), stride)


def _exponents(
    machine: Machine, bases: dict[str, Array], parts: dict[str, Array], summed: tuple[str, ...]
) -> tuple[Array, dict[str, Array]]:
    """-E - base · s without the constant terms and the `summed` groups, and those groups' gaps."""
    biases = machine.params.biases
    gaps, linear = {name: biases[name] for name in summed}, jnp.float32(0)
    for name in parts:
        if name not in summed:
            linear += jnp.sum(parts[name] * (biases.get(name, 0.0) - bases[name]), axis=-1)
    for (first, second), block in blocks(machine):
        if first in summed:
            gaps[first] += matmul(parts[second], block.T)
        elif second in summed:
            gaps[second] += matmul(parts[first], block)
        elif not {first, second} <= set(machine.layout.gaussian):
            linear += jnp.sum(matmul(parts[first], block) * parts[second], axis=-1)
    return linear, gaps
