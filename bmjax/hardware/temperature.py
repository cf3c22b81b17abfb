"""A sampler's effective temperature, by maximum pseudolikelihood.

At the inverse temperature β, a spin with the local field f has its value σ with the probability
sigmoid(2 β σ f). The estimate maximises the product of those over all spins and samples.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse, special

# The first measurement changes its guess by this factor in a round, for at most so many rounds.
SEARCH_FACTOR, MAX_SEARCH_ROUNDS = 4.0, 12
MAX_RELATIVE_ERROR = 1 / 3  # With a larger standard error, the samples may be mere noise.
# A model that is SEARCH_FACTOR times weaker may be sampled at a temperature that differs by this
# factor. A sampler that rescales its models differs by SEARCH_FACTOR itself.
MAX_SCALE_DEPENDENCE = 2.0


class Reading(NamedTuple):
    """An estimate of log T, and its Fisher information: the inverse of its variance."""

    log_temperature: float
    information: float
    is_at_limit: bool


def measure(bqm: Any, spins: np.ndarray, guess: float, factor: float) -> Reading:
    """The temperature of `spins` (samples, variables), within a `factor` of the `guess`."""
    linear, (first, second, quadratic), _ = bqm.to_numpy_vectors(list(bqm.variables))
    upper = sparse.csr_array((quadratic, (first, second)), shape=(len(linear),) * 2)
    flip_costs = -2 * spins * (linear + spins @ (upper + upper.T))

    def slope(log_temperature: float) -> float:
        """The derivative of the log pseudolikelihood in β. It rises with the temperature."""
        return np.sum(flip_costs * special.expit(-flip_costs / np.exp(log_temperature)))

    coldest, hottest = np.log([guess / factor, guess * factor])
    is_colder, is_hotter = slope(coldest) >= 0, slope(hottest) <= 0
    if is_colder or is_hotter:
        log_temperature = coldest if is_colder else hottest
    else:
        log_temperature = optimize.brentq(slope, coldest, hottest, xtol=1e-4)
    log_odds = flip_costs / np.exp(log_temperature)
    information = np.sum(log_odds**2 * special.expit(log_odds) * special.expit(-log_odds))
    return Reading(log_temperature, information, is_colder or is_hotter)


def calibrate(probe_at: Callable[[float], Any], draw: Callable[[Any], np.ndarray]) -> Reading:
    """The temperature of a sampler of which nothing is known, or an error if it has none.

    `probe_at(T)` is a model whose local fields are about T, and `draw` gives a model's samples.
    """
    temperature = 1.0
    for _ in range(MAX_SEARCH_ROUNDS):
        probe = probe_at(temperature)
        reading = measure(probe, draw(probe), temperature, SEARCH_FACTOR)
        temperature = np.exp(reading.log_temperature)
        if not reading.is_at_limit:
            break
    if reading.is_at_limit and temperature < 1:
        raise ValueError(
            "the sampler gives only local minima, so it has no temperature to learn at: use one"
            " that samples, such as an annealer whose schedule ends warm"
        )
    if reading.is_at_limit or reading.information < MAX_RELATIVE_ERROR**-2:
        raise ValueError(
            "the sampler's reads hardly depend on the model, so it has no temperature to learn at"
        )
    probe.scale(1 / SEARCH_FACTOR)
    weaker = measure(probe, draw(probe), temperature, 2 * SEARCH_FACTOR)
    error = np.sqrt(1 / reading.information + 1 / max(weaker.information, 1e-9))
    if reading.log_temperature - weaker.log_temperature > np.log(MAX_SCALE_DEPENDENCE) + 2 * error:
        raise ValueError(
            "the sampler rescales each model, so learning could not change how strong it is: give"
            " it a fixed schedule, or turn its scaling off"
        )
    return reading
