"""bmjax as dimod samplers, machines as dimod models, and dimod samplers for learning."""

import math
import secrets
import time
import warnings
from numbers import Integral
from typing import Any, ClassVar

import jax
import numpy as np

from bmjax import checks, graphs, schedules
from bmjax.machine import Machine
from bmjax.machine.conversions import from_ising
from bmjax.machine.edge_list import EdgeList
from bmjax.sampling.annealing import anneal
from bmjax.solver.formats import dimod_models
from bmjax.solver.search import solve

try:
    import dimod
except ImportError as error:
    raise ImportError('bmjax.dimod needs dimod: pip install "bmjax[dimod]"') from error

from bmjax.hardware.conversions import from_bqm, to_bqm
from bmjax.hardware.free_phase import estimator

__all__ = ["SimulatedAnnealingSampler", "Solver", "estimator", "from_bqm", "to_bqm"]

DEFAULT_SWEEPS = 1000  # This is the default of dwave-samplers.
# From this share of all possible edges, or up to this many units, a matrix is faster than a list.
MIN_DENSE_SHARE, MAX_ALWAYS_DENSE = 1 / 10, 32


class SimulatedAnnealingSampler(dimod.Sampler, dimod.Initialized):
    """`bmjax.anneal` behind dimod's `sample`, `sample_ising` and `sample_qubo`."""

    properties: ClassVar[dict] = {"beta_schedule_options": ("linear", "geometric", "custom")}
    parameters: ClassVar[dict] = {
        "beta_range": [],
        "num_reads": [],
        "num_sweeps": [],
        "num_sweeps_per_beta": [],
        "beta_schedule_type": ["beta_schedule_options"],
        "beta_schedule": [],
        "seed": [],
        "initial_states": [],
        "initial_states_generator": [],
        "randomize_order": [],
        "proposal_acceptance_criteria": [],
    }

    def sample(
        self,
        bqm: Any,
        beta_range: Any = None,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        num_sweeps_per_beta: int = 1,
        beta_schedule_type: str = "geometric",
        seed: int | None = None,
        *,
        beta_schedule: Any = None,
        initial_states: Any = None,
        initial_states_generator: Any = "random",
        randomize_order: bool = False,
        proposal_acceptance_criteria: str = "Metropolis",
        **unknown: Any,
    ) -> Any:
        """Each read is one chain's final state, and its energy is computed by `bqm` itself."""
        called = time.perf_counter_ns()
        self.remove_unknown_kwargs(**unknown)
        seed = _seed(seed)
        start = self.parse_initial_states(
            bqm, initial_states, initial_states_generator, num_reads, seed
        ).initial_states
        states, variables = start.record.sample > 0, start.variables
        spins, unit = _spin_model(bqm, variables)
        machine = _machine(spins) if len(variables) else None
        if beta_range is None and beta_schedule is None:
            beta_range = _beta_range(spins, machine, unit) if machine else [1.0, 1.0]
        betas = _betas(
            beta_schedule_type, beta_range, beta_schedule, num_sweeps, num_sweeps_per_beta
        )
        began = time.perf_counter_ns()
        if machine and len(betas):
            result = anneal(
                jax.random.key(np.uint32(seed)),
                machine,
                1 / np.maximum(betas * unit, 1e-30),
                initial=states,
                order="random" if randomize_order else "sequential",
                update=proposal_acceptance_criteria.lower(),
            )
            states = np.asarray(result.states) > 0
        timing = {"preprocessing_ns": began - called, "sampling_ns": time.perf_counter_ns() - began}
        info = {
            "beta_range": beta_range,
            "beta_schedule_type": beta_schedule_type,
            "timing": timing,
        }
        sample_set = _sample_set(bqm, states, variables, info)
        rest = time.perf_counter_ns() - called - sum(timing.values())
        sample_set.info["timing"]["postprocessing_ns"] = rest
        return sample_set


class Solver(dimod.Sampler, dimod.PolySampler):
    """`bmjax.solve` behind dimod's `sample`, `sample_poly` and `sample_cqm`, and their variants."""

    properties: ClassVar[dict] = {}
    parameters: ClassVar[dict] = {
        name: [] for name in ("time_limit", "seed", "target", "cycles", "chains")
    }

    def sample(
        self,
        bqm: Any,
        time_limit: float | None = None,
        seed: int | None = None,
        *,
        target: float | None = None,
        cycles: int | None = None,
        chains: int | None = None,
        **unknown: Any,
    ) -> Any:
        """One read: the best state reached in `time_limit` seconds, or the first at `target`.

        The `seed`, `cycles` and `chains` in its `info` repeat it.
        """
        self.remove_unknown_kwargs(**unknown)
        state, info = _solve(bqm, time_limit, seed, target=target, cycles=cycles, chains=chains)
        return _sample_set(bqm, state[None], list(bqm.variables), info)

    def sample_poly(
        self,
        polynomial: Any,
        time_limit: float | None = None,
        seed: int | None = None,
        **limits: Any,
    ) -> Any:
        """`sample` for a `BinaryPolynomial` of any order, in 0/1 variables or in spins."""
        if not isinstance(polynomial, dimod.BinaryPolynomial):
            raise TypeError(
                "sample_poly takes a dimod.BinaryPolynomial: for a dict, use sample_hubo"
            )
        energies, labels = dimod_models.of_polynomial(polynomial)
        state, info = _solve(energies, time_limit, seed, **self.remove_unknown_kwargs(**limits))
        samples = np.where(state[None], 1, min(polynomial.vartype.value)).astype(np.int8), labels
        energy = polynomial.energies(samples)
        return dimod.SampleSet.from_samples(samples, polynomial.vartype, energy, info)

    def sample_cqm(
        self, model: Any, time_limit: float | None = None, seed: int | None = None, **limits: Any
    ) -> Any:
        """`sample` for a `ConstrainedQuadraticModel` with linear constraints.

        Its variables must be binary, spins or discrete. The read's `is_feasible` says whether it
        keeps all the constraints. If no such state was found, it is the one that broke them least.
        """
        if not isinstance(model, dimod.ConstrainedQuadraticModel):
            raise TypeError("sample_cqm takes a dimod.ConstrainedQuadraticModel")
        energies, labels = dimod_models.of_constrained_model(model)
        state, info = _solve(energies, time_limit, seed, **self.remove_unknown_kwargs(**limits))
        lowest = [min(model.vartype(label).value) for label in labels]
        samples = np.where(state[None], 1, lowest).astype(np.int8), labels
        sample_set = dimod.SampleSet.from_samples_cqm(samples, model, info=info)
        if energies.violations(state[None])[0]:
            # dimod allows a millionth of the bound, which would pass whole numbers that differ.
            violations, record = model.violations(samples), sample_set.record
            record.is_satisfied &= [violations[name] < 1 / 2 for name in model.constraint_labels]
            record.is_feasible = record.is_satisfied.all(axis=1)
        return sample_set


def _solve(problem: Any, seconds: Any, seed: int | None, **limits: Any) -> tuple[np.ndarray, dict]:
    key = jax.random.key(np.uint32(seed := _seed(seed)))
    solution = solve(key, problem, seconds=seconds, **limits)
    info = {name: getattr(solution, name) for name in ("method", "cycles", "chains", "seconds")}
    return solution.state, info | {"seed": seed}


def _sample_set(bqm: Any, states: np.ndarray, variables: Any, info: dict) -> Any:
    samples = np.where(states, 1, min(bqm.vartype.value)).astype(np.int8)
    return dimod.SampleSet.from_samples_bqm((samples, variables), bqm, info=info)


def _seed(seed: int | None) -> int:
    seed = secrets.randbits(31) if seed is None else seed
    if not isinstance(seed, Integral):
        raise TypeError(f"seed must be None or a whole number, got {seed!r}")
    if not 0 <= int(seed) < 2**32:
        raise ValueError(f"seed must be from 0 to 2³² - 1, got {seed}")
    return seed


def _spin_model(bqm: Any, variables: Any) -> tuple[EdgeList, float]:
    """The couplings and fields, and their unit: a power of two that lets float32 hold them."""
    linear, (first, second, quadratic), _ = bqm.spin.to_numpy_vectors(variable_order=variables)
    fields, couplings = -linear.astype(float), -quadratic.astype(float)
    unit = 2.0 ** math.frexp(abs(np.append(fields, couplings)).max(initial=0))[1]
    return EdgeList(first, second, couplings / unit, fields / unit), unit


def _machine(spins: EdgeList) -> Machine:
    first, second, couplings, fields = spins
    if not fields.any() and not couplings.any():
        warnings.warn("all of the model's biases are zero", stacklevel=3)
    if len(fields) > MAX_ALWAYS_DENSE and 2 * len(couplings) < MIN_DENSE_SHARE * len(fields) ** 2:
        return graphs.from_spin_edges(np.stack([first, second], 1), couplings, fields)
    return from_ising(spins._replace(weights=couplings.astype(np.float32)).dense(), fields)


def _beta_range(spins: EdgeList, machine: Machine, unit: float) -> list[float]:
    """Cool until the weakest term freezes, since penalties can dwarf the objective."""
    hot, cold = schedules.temperature_range(machine)
    sizes = abs(np.append(spins.weights, spins.biases))
    # At this temperature the weakest term is violated with a chance of 1 / (100 units).
    weakest = 2 * sizes.min(where=sizes > 0, initial=np.inf) / np.log(100 * len(spins.biases))
    return [1 / hot / unit, 1 / float(np.clip(weakest, cold / 50, cold)) / unit]


def _betas(kind: str, ends: Any, schedule: Any, sweeps: int | None, per_beta: int) -> np.ndarray:
    """One inverse temperature for each sweep."""
    if not isinstance(per_beta, Integral):
        raise TypeError(f"num_sweeps_per_beta must be a whole number, got {per_beta!r}")
    checks.count(per_beta, "num_sweeps_per_beta")
    if (kind == "custom") != (schedule is not None):
        raise ValueError("beta_schedule goes with beta_schedule_type='custom', and only with that")
    if schedule is not None:
        betas = checks.numeric(schedule, "beta_schedule").astype(float)
        if betas.ndim != 1 or not (betas >= 0).all():
            raise ValueError("beta_schedule must be a list with no negative value")
        if sweeps not in (None, len(betas) * per_beta):
            raise ValueError(f"beta_schedule makes {len(betas) * per_beta} sweeps, not {sweeps}")
        if ends is not None and list(ends) != [betas[0], betas[-1]]:
            raise ValueError("beta_range must be None, or the ends of beta_schedule")
        return np.repeat(betas, per_beta)
    if kind not in ("linear", "geometric"):
        raise ValueError(f"beta_schedule_type must be linear, geometric or custom, got {kind!r}")
    sweeps = checks.count(DEFAULT_SWEEPS if sweeps is None else sweeps, "num_sweeps", 0)
    count, rest = divmod(sweeps, per_beta)
    if rest:
        raise ValueError("num_sweeps must be a multiple of num_sweeps_per_beta")
    if len(ends) != 2 or min(ends) < 0 or (kind == "geometric" and min(ends) == 0):
        raise ValueError(f"beta_range must be two positive numbers, got {ends}")
    spacing = np.geomspace if kind == "geometric" else np.linspace
    return np.repeat(spacing(ends[1], ends[0], count)[::-1], per_beta)
