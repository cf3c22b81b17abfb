"""How well the machine that a run ends with fills in cells that were erased, and what it draws."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from bmjax.inference.completion import complete
from bmjax.inference.conditionals import Effort, UnsettledError
from bmjax.inference.drawing import states_of_row
from bmjax.learning.trainer import Trainer
from bmjax.machine import Machine, scales
from bmjax.machine.clamps import ClampArray
from bmjax.sampling.mean_field import mean_field_means

MAX_COMPLETED_UNITS = 2**15  # It bounds rows × units, so that the completions are quick.
MIN_COMPLETED_ROWS = 16  # This many fill a figure, however large the machine is.
MEAN_FIELD_ITERATIONS = 20
# A figure is no reason to fail a run, or to keep it waiting.
LOW_EFFORT: dict[str, Any] = {"effort": 0.1, "unsettled": True}
GreyLevels = Callable[[Any], np.ndarray]


class Erasure(NamedTuple):
    """Some rows, which of their entries are erased, and the entry at which each cell starts.

    A categorical unit or a one-hot code is one cell, which is right only as a whole. The methods
    return the rows at each stage of their completion, and the scores if a known cell was erased.
    """

    machine: Machine
    rows: ClampArray
    erased: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, machine: Machine, rows: ClampArray) -> "Erasure":
        """Erase the outputs of a random subset of `rows`, or else the second half of its cells."""
        layout = machine.layout
        count = max(MIN_COMPLETED_ROWS, MAX_COMPLETED_UNITS // layout.state_size)
        rows = rows[np.sort(np.random.default_rng(0).permutation(len(rows))[:count])]
        groups = (group for group in layout.groups if group.role != "hidden")
        widths = np.concatenate([group.codes or group.widths for group in groups])
        starts = np.cumsum(widths) - widths
        first_erased = layout.count("input") or starts[len(starts) // 2]
        return cls(machine, rows, np.arange(layout.observed) >= first_erased, starts)

    def by_annealing(
        self, key: Array, temperatures: np.ndarray, column_means: Array, is_exhaustive: bool
    ) -> tuple[dict[str, np.ndarray], dict[str, float]]:
        """The share of cells that an anneal restores, beside that of the most common values.

        If the rows are the whole distribution, the best accuracy that is possible is added.
        """
        truth, starts = self.rows.coded, self.starts
        known = np.where(self.erased, np.int8(-1), truth)
        clamp = ClampArray.from_coded(known)
        completion = complete(key, self.machine, clamp, temperatures, **LOW_EFFORT)
        stages = {"truth": truth, "given": known, "answer": np.asarray(completion.answer, np.int8)}
        stages["probabilities"] = np.asarray(completion.probabilities)
        is_scored = np.logical_and.reduceat(self.erased & self.rows.mask, starts, axis=1)
        if not is_scored.any():
            return stages, {}

        def accuracy(guess: np.ndarray) -> float:
            return float(np.logical_and.reduceat(guess == truth, starts, axis=1)[is_scored].mean())

        most_common = [
            means > 0.5 if len(means) == 1 else np.arange(len(means)) == means.argmax()
            for means in np.split(np.asarray(column_means), starts[1:])
        ]
        scores = {
            "completion_accuracy": accuracy(stages["answer"]),
            "completion_baseline": accuracy(np.concatenate(most_common)),
        }
        if is_exhaustive:
            scores["completion_ceiling"] = self._best_accuracy(known, is_scored)
        return stages, scores

    def by_means(
        self, key: Array, column_means: Array, to_grey: GreyLevels
    ) -> tuple[dict[str, np.ndarray], dict[str, float]]:
        """For real values: the absolute error of the conditional means, and of the columns' means.

        A binary unit's value is a probability, so it is clamped to a 0 or a 1 drawn from that.
        """
        layout, rows, erased = self.machine.layout, self.rows, self.erased
        bits = np.random.default_rng(0).random(rows.shape) < rows.values
        values = np.where(layout.is_real[: layout.observed], rows.values, bits)
        known = np.where(rows.mask & ~erased, values, np.nan)
        completion = complete(key, self.machine, known, **LOW_EFFORT)
        truth = np.where(rows.mask, rows.values, np.nan)
        stages = {
            "truth": to_grey(truth),
            "given": to_grey(np.where(erased, np.nan, truth)),
            "answer": to_grey(completion.answer),
            "probabilities": to_grey(np.where(np.isnan(known), completion.probabilities, truth)),
        }
        if not (is_scored := rows.mask & erased).any():
            return stages, {}
        guesses = stages["probabilities"], to_grey(column_means[None])
        error, baseline = (float(abs(x - stages["truth"])[is_scored].mean()) for x in guesses)
        return stages, {"completion_error": error, "completion_baseline": baseline}

    def _best_accuracy(self, known: np.ndarray, is_scored: np.ndarray) -> float:
        """That of guessing a cell's most common value among the rows with the same `known`."""
        groups = np.unique(known, axis=0, return_inverse=True)[1].ravel()
        positions = np.arange(known.shape[1]) + 1  # These give each one-hot value its own number.
        values = np.add.reduceat(self.rows.coded * positions, self.starts, axis=1)
        rows, cells = np.nonzero(is_scored)
        triples = np.stack([groups[rows], cells, values[is_scored]], axis=1)
        # Sorted, the values of one cell in one group are a run, whose largest count is the best.
        triples, counts = np.unique(triples, axis=0, return_counts=True)
        firsts = np.unique(triples[:, :2], axis=0, return_index=True)[1]
        return float(np.maximum.reduceat(counts, firsts).sum() / len(rows))


def draw_pictures(
    key: Array, machine: Machine, count: int, as_means: bool, training_chains: Array | None
) -> np.ndarray:
    """Independent rows, or the pixels' means given those rows' hidden units, which are clearer.

    If a little work does not settle fresh chains, any `training_chains` are shown. Unsettled ones
    would all be in the mode that is easiest to reach, however little mass it has.
    """
    layout, effort = machine.layout, Effort(LOW_EFFORT["effort"], unsettled=training_chains is None)
    free = ClampArray.unclamped(1, layout.state_size)
    try:
        states = states_of_row(key, machine.without_metadata(), free, machine.modes, count, effort)
    except UnsettledError:
        states = np.asarray(training_chains, np.float32)[:count]
    if as_means and layout.count("hidden"):
        is_hidden = np.broadcast_to(np.arange(layout.state_size) >= layout.observed, states.shape)
        clamp = ClampArray(states * is_hidden, is_hidden)
        states = mean_field_means(machine, clamp, MEAN_FIELD_ITERATIONS)
    return np.asarray(states[:, : layout.observed])


def grey_levels(trainer: Trainer, is_image: bool, rows: Any) -> np.ndarray:
    """Map standardised rows to [0, 1], by the training range of each column or of whole images."""
    layout, axis = trainer.monitor.layout, None if is_image else 0
    train = scales.unstandardize(layout, trainer.monitor.rows["train"].values.astype(float))
    rows = scales.unstandardize(layout, np.asarray(rows))
    low, span = train.min(axis), np.ptp(train, axis)
    levels = (rows - low) / np.where(span > 0, span, 1)
    return np.where(layout.is_real[: layout.observed], levels, rows).astype(np.float32)
