"""Collecting `measurements.npz`, from which the figures are drawn."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

import bmjax
from bmjax import Machine, schedules
from bmjax.io import archives
from bmjax.learning.final_checks import FinalGap
from bmjax.learning.final_completion import Erasure, draw_pictures, grey_levels
from bmjax.learning.step import State
from bmjax.machine.clamps import ClampArray

from ..components.schedules import Span
from ..config import build
from ..folders.run_folder import FORMAT_VERSION, RunFolder
from .assembly import Assembly

ANNEAL_CYCLES, ENERGY_CHAINS, PICTURES = 200, 128, 48  # These are enough to fill the figures.


def write(
    folder: RunFolder,
    assembly: Assembly,
    state: State,
    machine: Machine,
    gap: FinalGap,
    extra: dict[str, np.ndarray],
) -> dict[str, Any]:
    """Write the first replica's measurements with the `extra` arrays. Return summary entries."""
    config, dataset, trainer = assembly.config, assembly.dataset, assembly.trainer
    machine, train = (
        replace(machine.without_metadata(), modes=machine.modes),
        assembly.rows["train"],
    )
    energy_key, completion_key, sample_key = jax.random.split(jax.random.key(config.seed), 3)
    to_grey = partial(grey_levels, trainer, bool(dataset.image))

    split, rows = list(assembly.rows.items())[-1]  # The test split, if there is one.
    erasure = Erasure.of(machine, rows)
    if is_real := any(rows.is_real for rows in assembly.rows.values()):
        arrays, scores = erasure.by_means(completion_key, trainer.data.means, to_grey)
    else:
        span = Span(*schedules.temperature_range(machine), ANNEAL_CYCLES)
        cooling = build("schedule", config.schedule, span)
        # The best possible accuracy is known only if these rows are the whole distribution.
        is_whole = dataset.exhaustive and len(erasure.rows) == len(train)
        arrays, scores = erasure.by_annealing(completion_key, cooling, trainer.data.means, is_whole)

    arrays |= gap.cooccurrences(state.machine) | _annealing_energies(energy_key, machine, train)
    if dataset.image and not machine.layout.count("input"):
        chains_of = trainer.learner.estimator.chains
        chains = chains_of(state.estimator) if chains_of else None
        samples = draw_pictures(sample_key, machine, PICTURES, is_real, chains)
        arrays["samples"] = to_grey(samples) if is_real else samples.astype(np.int8)
    data_rows = train[np.random.default_rng(0).permutation(len(train))[:PICTURES]].coded
    arrays["data"] = to_grey(data_rows) if train.is_real else data_rows
    header = {"image": dataset.image} | gap.metrics
    archives.write(folder.measurements_file, FORMAT_VERSION, header, arrays | extra)
    if not scores:  # No known cell was erased.
        return {}
    return scores | {"completion_rows": len(erasure.rows), "completion_split": split}


def _annealing_energies(key: jax.Array, machine: Machine, train: ClampArray) -> dict[str, Any]:
    """The energies of chains as they cool from above T = 1 to below it. Inputs are clamped."""
    hot, cold = schedules.temperature_range(machine)
    temperatures = schedules.geometric(max(4 * hot, 2), min(cold, 0.5), ANNEAL_CYCLES)
    rows = train[np.linspace(0, len(train) - 1, ENERGY_CHAINS).astype(int)]
    inputs = rows[:, : machine.layout.count("input")].padded(machine.layout.state_size)
    run = bmjax.anneal(key, machine, temperatures, known=inputs, history=True)
    return {"temperatures": temperatures, "energies": np.asarray(run.history)}
