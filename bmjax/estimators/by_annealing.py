"""The classic procedure of Ackley, Hinton and Sejnowski (1985)."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from bmjax import checks, kernels, schedules
from bmjax.checks import Numbers
from bmjax.estimators.contract import Estimator, equal_by_arguments
from bmjax.estimators.statistics import Phases, sufficient_statistics
from bmjax.estimators.training_data import Data
from bmjax.machine import Machine, Params
from bmjax.machine.clamps import ClampArray
from bmjax.machine.known import free_phase
from bmjax.sampling.chains import random_states, run_chains
from bmjax.sampling.equilibrium import settle


@equal_by_arguments
def annealed(
    temperatures: Numbers | None = None,
    *,
    repeats: int = 8,
    count_cycles: int = 10,
    order: str = "sequential",
    until_equilibrium: bool = False,
) -> Estimator:
    """The classic procedure: anneal from random states at every step, and count the pairs on.

    Each row is annealed `repeats` times clamped, and as often free. The pairs are counted after
    each of `count_cycles` further cycles at the last temperature, which is the one learned at.

    Args:
        temperatures: One for each cycle; by default 20, from 4 down to 1.
        until_equilibrium: Hold each of `temperatures` until it passes the test of `equilibrate`.

    >>> estimator = bmjax.estimators.annealed([4, 2, 1], order="random")
    """
    if temperatures is None:
        temperatures = schedules.geometric(4, 1, 20)
    first_schedule = checks.schedule(temperatures)
    if not checks.traced(first_schedule) and first_schedule[-1] == 0:
        raise ValueError("learning needs a last temperature above 0")
    checks.count(repeats, "repeats")
    checks.count(count_cycles, "count_cycles")

    def count_phase(
        key: Array, schedule: Array, machine: Machine, clamp: ClampArray, row_weights: Array
    ) -> Params:
        """Anneal from random states, then average the statistics at the last temperature."""
        keys = jax.random.split(key, 2 + count_cycles)
        plan = kernels.prepare(machine, order)
        states = random_states(keys[0], machine.layout, clamp)
        if until_equilibrium:
            states = settle(keys[1], machine, states, clamp, schedule, order=order).states
        else:
            states = run_chains(keys[1], plan, states, clamp, schedule)

        def count(carry: tuple[Array, Params], key: Array) -> tuple[tuple[Array, Params], None]:
            states = run_chains(key, plan, carry[0], clamp, schedule[-1:])
            counts = sufficient_statistics(machine, states, row_weights)
            return (states, jax.tree.map(jnp.add, carry[1], counts)), None

        zeros = jax.tree.map(jnp.zeros_like, machine.params)
        (_, total), _ = lax.scan(count, (states, zeros), keys[2:])
        return jax.tree.map(lambda leaf: leaf / count_cycles, total)

    def step(
        key: Array, schedule: Array, machine: Machine, data: Data, indices: Array
    ) -> tuple[Array, Phases]:
        keys = jax.random.split(key, 3)
        clamp, row_weights = data.minibatch(keys[0], machine.layout, jnp.repeat(indices, repeats))
        clamps = ClampArray.concatenate([clamp[None], free_phase(machine.layout, clamp)[None]])
        # Mapping over the two phases compiles the annealing only once.
        statistics = lax.map(
            lambda pair: count_phase(pair[0], schedule, machine, pair[1], row_weights),
            (keys[1:], clamps),
        )
        clamped, free = (jax.tree.map(lambda pair, i=i: pair[i], statistics) for i in (0, 1))
        return schedule, Phases(clamped, free, schedule[-1])

    return Estimator(lambda key, machine, data: jnp.asarray(first_schedule), step, is_unbiased=True)
