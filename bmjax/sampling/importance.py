"""Annealed importance sampling (Neal, 2001) along any path, forward or in reverse.

A chain that starts at equilibrium at one end moves to the other in small steps of β. The product of
the ratios f_new(s) / f_old(s) on its way is an unbiased estimate of the ratio of the two ends' Z.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks, devices, kernels
from bmjax.machine import Machine
from bmjax.machine.clamps import ClampArray
from bmjax.sampling.paths import Path

MAX_OPERATIONS_PER_CALL = 2e10  # The host sees Ctrl-C only between calls, so each is kept short.
MAX_STEPS_IN_FLOAT32 = 1000  # Longer sums of log ratios would lose digits, so they use float64.


def step_work(machine: Machine) -> int:
    """About how many multiplications one step of one chain costs.

    A weight counts as 3 and an update as 300, or as 900 if the machine has continuous units. The
    mixture costs as much as 100 updates.
    """
    layout, weights = machine.layout, sum(block.size for block in machine.params.weights.values())
    return 3 * weights + 300 * (100 + layout.state_size) * (3 if layout.continuous else 1)


def anneal_along(
    key: Array, path: Path, states: Array, steps: int, work: float, *, reverse: bool = False
) -> tuple[Array, Any]:
    """The last states and the log weights of chains that go from β = 0 to 1, or in `reverse`.

    `work` is the cost of one chain's step, as from `step_work`. It sets the length of each call.
    """
    stride, xp = devices.stride(), jnp if checks.staged(key, path, states) else np
    length = int(np.clip(MAX_OPERATIONS_PER_CALL / (work * len(states)), 1, MAX_STEPS_IN_FLOAT32))
    length = steps if xp is jnp else max(length - length % (stride or 1), stride or 1)
    log_weights: Any = xp.zeros(len(states), np.float32 if xp is jnp else np.float64)
    for part in devices.spans(0, steps, length):
        increments = []
        for span in devices.spans(*part, stride):
            states, increment = _segment(key, path, states, *span, steps, reverse, stride=stride)
            increments.append(increment)
        log_weights = log_weights + sum(map(xp.asarray, increments))
    return states, log_weights


def anneal_by_temperature(
    key: Array,
    machine: Machine,
    clamp: ClampArray,
    states: Array,
    steps: int,
    *,
    reverse: bool = False,
) -> tuple[Array, np.ndarray]:
    """`anneal_along` for f_β = exp(-β E), under one `clamp`, with many steps per kernel call.

    On a sparse machine a step is then about twenty times cheaper than along any other path.
    """
    betas = beta_at(np.linspace(0, 1, steps + 1))[:: -1 if reverse else 1]
    plan, log_weights = kernels.prepare(machine), np.zeros(len(states))
    for start, stop in devices.spans(0, steps, MAX_STEPS_IN_FLOAT32):
        temperatures = (1 / np.maximum(betas[start:stop], 1e-12)).astype(np.float32)
        end = kernels.run(
            plan, jax.random.fold_in(key, start), states, clamp, temperatures, history=True
        )
        states = end.states
        log_weights = log_weights - np.asarray(end.history) @ np.diff(betas[start : stop + 1])
    return states, log_weights


def beta_at(progress: Any) -> Any:
    """β = sin²(π `progress` / 2), so steps are shortest at the ends, where f_β changes fastest."""
    return checks.numpy_for(progress).sin(np.pi / 2 * progress) ** 2


@partial(devices.program, gather=True)
def _segment(
    key: Array,
    path: Path,
    states: Array,
    start: int,
    stop: int,
    steps: int,
    reverse: bool,
    *,
    stride: int | None,
) -> tuple[Array, Array]:
    """The states after steps `start` to `stop` of `steps`, and the log weights that they gain."""

    def betas(number: Array) -> Array:
        progress = jnp.where(reverse, steps - number, number).astype(jnp.float32) / steps
        # At exactly 0 a step may start afresh, and would undo the caller's choice of starts.
        return jnp.full(len(states), jnp.maximum(beta_at(progress), 1e-30), jnp.float32)

    def step(number: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        states, log_weights = carry
        states, terms = path.step(jax.random.fold_in(key, number), states, betas(number))
        return states, log_weights + path.log_ratio(terms, betas(number), betas(number + 1))

    return devices.loop(start, stop, step, (states, jnp.zeros(len(states), jnp.float32)), stride)
