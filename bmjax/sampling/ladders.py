"""Ladders of β along any path, which adapt to their swap rates, and one round of swaps on them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks
from bmjax.checks import Numbers
from bmjax.kernels.stepwise import offer_swaps
from bmjax.sampling.paths import Path

TARGET_SWAP_RATE = 0.2  # This is about the most efficient mean rate.
RATE_DECAY = 0.9  # The swap rates are averaged over about ten rounds, to smooth their noise.
ADAPTATION_RATE = 0.02  # In one round the rungs move this part of the way to their targets.


class Ladder(NamedTuple):
    """Values of β along a path, from hot to cold, and the recent swap rates between neighbours."""

    betas: Array
    rates: Array
    rounds: Array

    def adapt_spacing(self, rates: Array, strength: Array | float = ADAPTATION_RATE) -> "Ladder":
        """Space the inner rungs so that every pair rejects as often (Syed and others, 2022)."""
        rates += RATE_DECAY * (self.rounds > 0) * (self.rates - rates)
        # The communication barrier sums the rejection rates. The 0.01 keeps it strictly rising.
        barrier = jnp.cumsum(jnp.pad(1.01 - rates, (1, 0)))
        targets = jnp.interp(jnp.linspace(0, barrier[-1], len(barrier)), barrier, self.betas)
        betas = self.betas.at[1:-1].add(strength * (targets - self.betas)[1:-1])
        return Ladder(betas, rates, self.rounds + 1)

    def adapt_hot_end(self, lowest_beta: Array) -> "Ladder":
        """Move the hot end, no further than `lowest_beta`, toward the target mean swap rate."""
        span = self.betas[-1] - self.betas
        growth = jnp.exp(ADAPTATION_RATE * (self.rates.mean() - TARGET_SWAP_RATE))
        factor = jnp.minimum(growth, (self.betas[-1] - lowest_beta) / span[0])
        return self._replace(betas=self.betas[-1] - factor * span)


def checked_temperatures(temperatures: Numbers) -> Array:
    values = checks.schedule(checks.temperatures(temperatures, allow_zero=False))
    if len(values) < 2 or (not checks.traced(values) and np.any(np.diff(values) > 0)):
        raise ValueError("a ladder needs two or more temperatures, from hot to cold")
    return values


def ladder(temperatures: Numbers) -> Ladder:
    """The initial ladder at these temperatures, once they are checked."""
    values = checked_temperatures(temperatures)
    return Ladder(1 / jnp.asarray(values), jnp.ones(len(values) - 1, jnp.float32), jnp.int32(0))


def exchange(key: Array, path: Path, states: Array, ladder: Ladder) -> tuple[Array, Array]:
    """One round for `states` (chains, rungs, units): a step on each rung, then offers to swap.

    It gives the new states, and every pair's mean probability of a swap.
    """
    (step_key, swap_key), (chains, rungs, units) = jax.random.split(key), states.shape
    betas = jnp.tile(ladder.betas, chains)
    moved, terms = path.step(step_key, states.reshape(-1, units), betas)
    to_colder, to_hotter = (
        path.log_ratio(terms, betas, jnp.tile(jnp.roll(ladder.betas, shift), chains))
        for shift in (-1, 1)
    )
    log_ratios = to_colder.reshape(-1, rungs)[:, :-1] + to_hotter.reshape(-1, rungs)[:, 1:]
    uniforms = jax.random.uniform(swap_key, log_ratios.shape)
    sources, chances = offer_swaps(uniforms, log_ratios, ladder.rounds)
    swapped = jnp.take_along_axis(moved.reshape(states.shape), sources[..., None], axis=1)
    return swapped, chances.mean(axis=0)
