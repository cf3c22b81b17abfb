"""A run's generated rows against its data: principal components, moments and neighbours."""

from dataclasses import asdict, replace
from typing import Any

import jax
import numpy as np

import bmjax
from bmjax import analysis
from bmjax.machine.clamps import ClampArray

from ..messages import warn
from ..reports.progress import phase
from .assembly import Assembly

COURSE_SAMPLES = 1000  # A run that measures its course draws this many, unless told otherwise.
PROJECTED_ROWS = 2000  # More points would only hide each other.
Arrays = dict[str, np.ndarray]


def measure(
    assembly: Assembly, machine: bmjax.Machine, fresh_samples: np.ndarray | None
) -> tuple[dict[str, Any], Arrays]:
    """The summary's entries, and the arrays for the figures. Inputs are left out of both.

    A run with a target fit has drawn `fresh_samples` already, and always shows their components.
    """
    tracking, weights = assembly.config.tracking, assembly.dataset.row_weights
    default_count = COURSE_SAMPLES if tracking.course else 0
    count = default_count if tracking.samples is None else tracking.samples
    if not count and fresh_samples is None:
        return {}, {}
    train, random = assembly.rows["train"], np.random.default_rng(0)
    if weights is None:
        shown = train[random.permutation(len(train))[:PROJECTED_ROWS]]
    else:
        shares = np.asarray(weights, float)
        shown = train[random.choice(len(train), PROJECTED_ROWS, p=shares / shares.sum())]
    samples = _draw(assembly, machine, shown, count) if fresh_samples is None else fresh_samples
    if samples is None:
        return {}, {}
    samples = samples[:, assembly.layout.count("input") :]
    projection, arrays = analysis.principal_components(samples, _outputs(assembly, shown)), {}
    if len(projection.variance_shares) == 2:
        arrays = {"data_components": projection.rows, "sample_components": projection.samples}
        arrays["variance_shares"] = projection.variance_shares
    if not count:
        return {}, arrays
    entries, distances = _compare(assembly, samples)
    return entries, arrays | distances


def _draw(
    assembly: Assembly, machine: bmjax.Machine, rows: ClampArray, count: int
) -> np.ndarray | None:
    """Rows at equilibrium in standard units, given the inputs of `rows`, or None."""
    config, layout = assembly.config, machine.layout
    machine, known = replace(machine.without_metadata(), modes=machine.modes), None
    if inputs := layout.count("input"):
        known = rows[np.arange(count) % len(rows), :inputs].padded(layout.observed)
    key, effort = jax.random.key(config.seed), config.evaluation.effort
    try:
        with phase("drawing samples"):
            return np.asarray(bmjax.sample(key, machine, count, known, effort=effort))
    except ValueError:
        warn("the samples did not settle, so their measures are left out; raise evaluation.effort")
        return None


def _outputs(assembly: Assembly, rows: ClampArray) -> ClampArray:
    """The columns that are generated. A binary unit's probability becomes a bit drawn from it."""
    layout = assembly.layout
    if rows.is_real:
        bits = np.random.default_rng(0).random(rows.shape, np.float32) < rows.values
        rows = replace(rows, values=np.where(layout.is_real[: layout.observed], rows.values, bits))
    return rows[:, layout.count("input") :]


def _compare(assembly: Assembly, samples: np.ndarray) -> tuple[dict[str, Any], Arrays]:
    """The moment errors and the neighbours, beside those of the test or the validation rows."""
    train, weights = _outputs(assembly, assembly.rows["train"]), assembly.dataset.row_weights
    split, rows = list(assembly.rows.items())[-1]
    tables: dict[str, Any] = {"sample": samples}
    if split != "train":
        picks = np.random.default_rng(0).permutation(len(rows))[: len(samples)]
        tables["held_out"] = _outputs(assembly, rows[picks])
    entries: dict[str, Any] = {}
    for name, table in tables.items():
        errors = analysis.moment_errors(table, train, weights=weights)
        entries |= {f"{name}_rows": len(table), f"{name}_mean_error": errors.means}
        entries[f"{name}_correlation_error"] = errors.correlations
    neighbours = analysis.nearest_neighbours(samples, train, tables.get("held_out"))
    if neighbours.copying is not None:
        entries["copying"] = neighbours.copying
    return entries, {name: value for name, value in asdict(neighbours).items() if value is not None}


def report_lines(summary: dict[str, Any]) -> list[str]:
    lines = [
        f"RMS errors of {summary[f'{name}_rows']:,} {words}: {summary[f'{name}_mean_error']:.2g} in"
        f" the means, {summary[f'{name}_correlation_error']:.2g} in the correlations"
        for name, words in (("sample", "samples"), ("held_out", "held-out rows"))
        if f"{name}_rows" in summary
    ]
    if "copying" in summary:
        lines.append(f"copying: {summary['copying']:.2f} (new data would give 0.5, and copies 1)")
    return lines
