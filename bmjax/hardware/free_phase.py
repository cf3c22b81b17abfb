"""Learning with a dimod sampler as the free phase.

A sampler at the effective temperature T is sent T times the machine's energy, so its reads are the
machine's at T = 1. The reads of each step refine the estimate of T for the next.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import dimod
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import checks
from bmjax.estimators import Estimator, phases
from bmjax.estimators.by_chains import combine_phases
from bmjax.estimators.statistics import sufficient_statistics
from bmjax.estimators.training_data import Data
from bmjax.hardware import temperature
from bmjax.hardware.conversions import to_bqm
from bmjax.machine import Machine, Params
from bmjax.machine.ranges import Ranges, checked_range, require_spins

# A sampler that takes these is given them. Left to itself, it would scale itself to each model.
DEFAULTS = {"num_reads": 256, "auto_scale": False, "beta_range": (0.1, 1.0)}
MEMORY = 0.9  # A reading of the temperature counts this much less after each further step.
MAX_CHANGE = 2.0  # One step's reading stays within this factor of the estimate.
# The first temperature is measured on at least this many spins, which gives it to about 5%.
CALIBRATION_SPINS = 4000


class Thermometer(NamedTuple):
    """The temperature that the last model was scaled by, and the running estimate for the next."""

    last: Array
    estimate: Array
    information: Array  # about log T


def estimator(
    sampler: Any,
    machine: Machine,
    *,
    h_range: Sequence[float] | None = None,
    j_range: Sequence[float] | None = None,
    cycles: int = 5,
    **parameters: Any,
) -> Estimator:
    """An estimator for `bmjax.fit` whose free phase is one call of a dimod sampler in each step.

    The sampler's temperature is measured here, in a few calls, and then followed as learning goes.
    It is reported as `effective_temperature`. A sampler that has none is refused.

    Args:
        sampler: Any dimod sampler that takes the machine's graph.
        machine: The machine that will learn, for its links and its nodes' labels.
        h_range: (low, high) for the linear biases of every model that is sent, in dimod's signs.
            By default it is the sampler's property of that name, if it has one.
        j_range: The same for the quadratic biases.
        cycles: Those of the clamped phase, which is sampled here.
        parameters: For `sampler.sample`. Where it takes them, the defaults are `num_reads=256`,
            `auto_scale=False` and `beta_range=(0.1, 1)`. Its `seed` comes from the key of `fit`.

    >>> from dwave.samplers import SimulatedAnnealingSampler
    >>> estimator = bmjax.dimod.estimator(SimulatedAnnealingSampler(), machine, num_sweeps=20)
    """
    require_spins(machine.layout, "a dimod sampler")
    if "seed" in parameters:
        raise ValueError("each step gives the sampler a new seed, from the key of fit: drop seed")
    defaults = {name: value for name, value in DEFAULTS.items() if name in sampler.parameters}
    if parameters.get("beta_schedule") is not None:
        defaults.pop("beta_range", None)
    parameters = defaults | parameters
    limits = {"h_range": h_range, "j_range": j_range}
    h_bounds, j_bounds = (
        checked_range(sampler.properties.get(name) if bounds is None else bounds, name)
        for name, bounds in limits.items()
    )
    source = _Source(sampler, machine, parameters)
    phase = source.phase(source.calibrate(h_bounds, j_bounds))
    clamped = phases.sampled(cycles, "sequential")
    combined = combine_phases(clamped, phase, source.reads, temperature=1.0)
    ranges = Ranges((-j_bounds[1], -j_bounds[0]), (-h_bounds[1], -h_bounds[0]))
    is_bounded = ranges != Ranges()
    return combined._replace(
        name="dimod",
        report=lambda state: {"effective_temperature": state.free.last},
        ranges=(lambda state: ranges.scaled(1 / state.free.estimate)) if is_bounded else None,
    )


class _Source:
    """A sampler with its parameters, for machines with one graph."""

    def __init__(self, sampler: Any, machine: Machine, parameters: dict[str, Any]) -> None:
        self.sampler, self.machine, self.parameters = sampler, jax.device_get(machine), parameters
        self.reads = checks.count(parameters.get("num_reads", DEFAULTS["num_reads"]), "num_reads")

    def draw(self, bqm: Any, seed: Any) -> np.ndarray:
        """The spins (reads, units) of one call, with a row for each occurrence."""
        seeding = {"seed": int(seed)} if "seed" in self.sampler.parameters else {}
        sample_set = self.sampler.sample(bqm, **self.parameters, **seeding)
        record, columns = sample_set.record, list(map(sample_set.variables.index, bqm.variables))
        if not len(record):
            raise ValueError("the sampler returned no read")
        return record.sample[:, columns].repeat(record.num_occurrences, axis=0)

    def calibrate(
        self, h_range: tuple[float, float], j_range: tuple[float, float]
    ) -> temperature.Reading:
        """Measure the temperature on spin glasses that have the machine's graph."""
        random, model = np.random.default_rng(0), to_bqm(self.machine)
        nodes, edges = list(model.variables), list(model.quadratic)
        fields = random.choice([-0.5, 0.5], len(nodes))
        couplings = random.choice([-0.5, 0.5], len(edges)) / max(1, len(edges) / len(nodes)) ** 0.5

        def probe_at(scale: float) -> Any:
            probe = dimod.BQM("SPIN")
            probe.add_linear_from(zip(nodes, np.clip(scale * fields, *h_range), strict=True))
            clipped = np.clip(scale * couplings, *j_range)
            probe.add_quadratic_from(dict(zip(edges, clipped, strict=True)))
            return probe

        def draw_enough(bqm: Any) -> np.ndarray:
            first = self.draw(bqm, random.integers(2**31))
            seeds = random.integers(2**31, size=math.ceil(CALIBRATION_SPINS / first.size) - 1)
            return np.vstack([first, *(self.draw(bqm, seed) for seed in seeds)])

        return temperature.calibrate(probe_at, draw_enough)

    def sample(self, params: Params, estimate: Any, seed: Any) -> tuple[np.ndarray, np.ndarray]:
        """On the host: `reads` states, and from them log T and its information."""
        params, estimate, seed = jax.device_get((params, estimate, seed))
        bqm = to_bqm(self.machine.with_params(params), temperature=estimate)
        spins = self.draw(bqm, seed)
        reading = temperature.measure(bqm, spins, float(estimate), MAX_CHANGE)
        # A compiled step needs a fixed number of states, whatever number the sampler gave.
        order = np.random.default_rng(int(seed)).permutation(len(spins))
        return spins[np.resize(order, self.reads)] > 0, np.array(reading[:2], np.float32)

    def phase(self, first: temperature.Reading) -> phases.Phase:
        shape = self.reads, self.machine.layout.state_size
        results = jax.ShapeDtypeStruct(shape, bool), jax.ShapeDtypeStruct((2,), jnp.float32)
        sample = partial(jax.pure_callback, self.sample, results, vmap_method="sequential")

        def init(key: Array, machine: Machine, data: Data, row_copies: int) -> Thermometer:
            shapes = (jax.tree.map(np.shape, m.params) for m in (machine, self.machine))
            if next(shapes) != next(shapes):
                raise ValueError("the dimod estimator was made for a machine with another graph")
            estimate = jnp.float32(np.exp(first.log_temperature))
            return Thermometer(estimate, estimate, jnp.float32(first.information))

        def step(
            key: Array, state: Thermometer, machine: Machine, batch: phases.Batch
        ) -> tuple[Thermometer, Array, Params]:
            seed = jax.random.bits(key, (), jnp.uint32) >> 1  # dwave-samplers takes 31 bits.
            on, (log_temperature, information) = sample(machine.params, state.estimate, seed)
            total = MEMORY * state.information + information
            share = information / jnp.maximum(total, 1)
            estimate = state.estimate ** (1 - share) * jnp.exp(share * log_temperature)
            # The reads count as they are. Conditional means would assume an ideal sampler.
            states = on.astype(jnp.float32)
            weights = jnp.full(self.reads, batch.row_weights.sum() / self.reads)
            statistics = sufficient_statistics(machine, states, weights)
            return Thermometer(state.estimate, estimate, total), states, statistics

        return phases.Phase(init, step)
