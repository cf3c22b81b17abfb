"""From a table's cells to a machine, whose size and priors are chosen on held-out cells."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import NamedTuple

import jax
import numpy as np

from bmjax.estimators import pseudolikelihood
from bmjax.estimators.training_data import Data, column_means
from bmjax.learning import driver
from bmjax.learning.settings_search import search
from bmjax.learning.step import Learner
from bmjax.machine import Group, Layout, Link, Machine
from bmjax.machine.clamps import ClampArray
from bmjax.tables.cells.words import UNKNOWN, Words
from bmjax.tables.columns import Column
from bmjax.tables.encoding import Encoding
from bmjax.tables.imputer import blending, priors
from bmjax.tables.imputer.blend_fitting import fit_blend, refit_blend
from bmjax.tables.imputer.blocks import with_block_shares
from bmjax.tables.imputer.features import Features, by_group
from bmjax.tables.imputer.posterior import bin_probs, posterior
from bmjax.tables.imputer.priors import Settings

HELD_SHARE = 0.12  # This share of the known cells is held out, to choose the settings.
MAX_ROWS, MAX_HELD_ROWS = 50_000, 2000  # These bound the time: rows learned from, and rows scored.
BATCH = 128  # The rows in one gradient step.
MAX_TRIALS, FINAL_LENGTH = 6, 3  # The final learning is as long as that many trials.
MIN_CELLS_PER_TRIAL = 5  # Fewer held-out cells could not tell one more setting from the others.
MIN_GAIN_IN_STANDARD_ERRORS = 0.5  # A trial must beat the best so far by this much.
TRIAL_CHAINS, TRIAL_CYCLES = 4, 48  # For each row whose held-out cells score a trial.
PROBABILITY_FLOOR = 1e-3  # It is added in that score, so that no one cell decides.
TRIALS_PER_EFFORT = 10  # Beyond the first, and up to `MAX_TRIALS`.
AXES: list[list[dict]] = [  # `search` starts in each one's middle, so "no hidden units" repeats.
    [{"hidden_spread": 1.0}, {"hidden_spread": 0.5}],
    [{"spread": 0.05}, {"spread": 0.15}, {"spread": 0.45}],
    [*[{"hidden": 0, "hidden_spread": 0.5}] * 3, {"hidden": 16}, {"hidden": 64}],
]
Progress = Callable[[float], object]  # It is told what share of the work is done.
Replica = tuple[Encoding, Machine | None]


class Record(NamedTuple):
    """The share of a column's held-out `cells` that were right, beside the most common value's.

    For a "number" column they are the mean absolute error of its numbers, and that of the median.
    """

    cells: int
    score: float
    baseline: float


class Learned(NamedTuple):
    """`machine` is None if no column varies. `records` go by the columns' positions."""

    encoding: Encoding
    machine: Machine | None
    settings: Settings
    records: dict[int, Record]


def learn(
    random: np.random.Generator,
    encoding: Encoding,
    cells: Sequence[Words],
    effort: float = 1.0,
    progress: Progress = lambda share: None,
) -> Learned:
    """Try settings on most of the known cells, then learn from all of them with the best."""
    if not 0 < effort < np.inf:
        raise ValueError(f"effort must be a number above 0, got {effort}")
    if len(encoding.units) == encoding.inputs:
        return Learned(encoding, None, Settings(), {})
    columns = [encoding.columns[number] for number in encoding.units]
    order = random.permutation(len(cells[0].of_rows))[:MAX_ROWS]
    bins = encoding.bins(cells)[order]
    held = (bins >= 0) & (random.random(bins.shape) < HELD_SHARE)
    held[MAX_HELD_ROWS:], held[:, : encoding.inputs] = False, False
    features, shown = Features.of(columns, bins), np.where(held, UNKNOWN, bins)
    trials: dict[Settings, list[np.ndarray]] = {}  # the first rows' `bin_probs`

    def fit_with_progress(bins: np.ndarray, settings: Settings, done: int, length: int) -> Machine:
        steps = length * _count_steps(features, len(bins), settings.hidden, effort)
        report = driver.Callback(
            lambda now: progress((done + length * now.step / steps) / (MAX_TRIALS + FINAL_LENGTH))
        )
        weights = np.full(len(bins), 1 / len(bins))
        return _fit(random, encoding, features, bins, weights, settings, steps, report)

    def score(options: dict) -> np.ndarray:
        """The log probability of each held-out cell."""
        machine = fit_with_progress(shown, settings := Settings(**options), len(trials), 1)
        known = _first_rows(encoding, shown)
        means, _ = posterior(random, machine, known, chains=TRIAL_CHAINS, cycles=TRIAL_CYCLES)
        trials[settings], rows = bin_probs(encoding, means), np.arange(len(means))
        of_true_bins = [probs[rows, bins[rows, k]] for k, probs in enumerate(trials[settings])]
        return np.log(np.column_stack(of_true_bins)[held[rows]] + PROBABILITY_FLOOR)

    further_trials = min(TRIALS_PER_EFFORT * effort, held.sum() / MIN_CELLS_PER_TRIAL)
    count = int(min(MAX_TRIALS, 1 + further_trials))
    options = search(AXES, score, trials=count, standard_errors=MIN_GAIN_IN_STANDARD_ERRORS)
    best, medians = Settings(**options), dict[int, np.ndarray]()
    probs = dict(zip(encoding.units, trials[best], strict=True))
    held_rows = dict(zip(encoding.units, map(np.flatnonzero, held.T), strict=True))
    if positions := blending.usable_columns(encoding):
        shuffled = [words.take_rows(order) for words in cells]
        blend, medians = fit_blend(random, encoding, positions, shuffled, held_rows, probs)
        encoding = replace(encoding, blend=blend)
    records = {}
    for n, rows in held_rows.items():
        column = encoding.columns[n]
        if record := _score_column(column, cells[n], order[rows], probs[n][rows], medians.get(n)):
            records[n] = record
    machine = fit_with_progress(bins, best, MAX_TRIALS, FINAL_LENGTH)
    first_rows = _first_rows(encoding, bins)
    machine = with_block_shares(random, machine, first_rows, np.ones(len(first_rows)))
    return Learned(encoding, machine, best, records)


def learn_replica(
    random: np.random.Generator, learned: Learned, cells: Sequence[Words], effort: float
) -> Replica:
    """Learn again with the same settings, from the rows under random Dirichlet weights."""
    encoding, settings = learned.encoding, learned.settings
    if learned.machine is None:
        return encoding, None
    order = random.permutation(len(cells[0].of_rows))[:MAX_ROWS]
    cells = [words.take_rows(order) for words in cells]
    weights = random.dirichlet(np.ones(len(order)))
    if encoding.blend:
        encoding = replace(encoding, blend=refit_blend(random, encoding, cells, weights))
    bins, columns = encoding.bins(cells), [encoding.columns[number] for number in encoding.units]
    features = Features.of(columns, bins, len(bins) * weights)
    steps = _count_steps(features, len(bins), settings.hidden, effort)
    machine = _fit(random, encoding, features, bins, weights, settings, steps)
    rows = _first_rows(encoding, bins)
    return encoding, with_block_shares(random, machine, rows, len(bins) * weights[: len(rows)])


def machine_of(encoding: Encoding, weights: np.ndarray, biases: np.ndarray) -> Machine:
    """The table's machine with `weights` (observed, state size) and `biases` (state size,)."""
    inputs, others = encoding.widths[: encoding.inputs], encoding.widths[encoding.inputs :]
    predicted = "output" if inputs else "visible"
    groups = (
        Group("input", sum(inputs), "input", inputs),
        Group(predicted, sum(others), "visible", others),
        Group("hidden", len(biases) - len(weights), "hidden"),
    )
    present = {group.name: group for group in groups if group.size}
    # Every two groups are linked, and so are the predicted units among themselves.
    pairs = combinations_with_replacement(present, 2)
    links = tuple(
        Link(first, second) for first, second in pairs if first != second or first == predicted
    )
    layout = Layout(tuple(present.values()), links)
    return Machine(layout, by_group(layout, weights, biases), jax.device_put(np.float32(0)))


def _fit(
    random: np.random.Generator,
    encoding: Encoding,
    features: Features,
    bins: np.ndarray,
    row_weights: np.ndarray,
    settings: Settings,
    steps: int,
    *callbacks: driver.Callback,
) -> Machine:
    """Learn one machine by pseudolikelihood, under the priors of `settings`."""
    biases = np.pad(features.biases, (0, settings.hidden))
    machine = machine_of(encoding, np.outer(0 * features.biases, biases), biases)
    # Rows repeat to fill whole batches, so that tables of about one length share their programs.
    layout, copies = machine.layout, np.arange(len(bins) + -len(bins) % BATCH) % len(bins)
    rows = ClampArray.from_coded(encoding.one_hot(bins[copies]))
    weights = (row_weights / np.bincount(copies))[copies].astype(np.float32)
    means = column_means(layout, rows, weights).astype(np.float32)
    rows, weights, means = jax.device_put((rows, weights, means))
    data = Data(rows, weights, means, None, BATCH, tuple(layout.sizes.items()))
    learner = Learner(pseudolikelihood(), priors.optimizer(layout), centre=False)
    unshuffled = replace(data, batch_size=len(rows))  # They are in a random order already.
    state = driver.first_state(learner, jax.random.key(random.integers(2**31)), machine, unshuffled)
    state = state._replace(optimizer=priors.start(random, features, settings, len(bins), steps))
    return driver.drive(learner, data, driver.Progress(state, steps), callbacks).state.machine


def _first_rows(encoding: Encoding, bins: np.ndarray) -> ClampArray:
    return ClampArray.from_coded(encoding.one_hot(bins[:MAX_HELD_ROWS]))


def _count_steps(features: Features, rows: int, hidden: int, effort: float) -> int:
    """The steps of one trial: about 16 √rows, but fewer if a wide table makes each step costly."""
    # A step's cost, in units of its fixed part. A hidden unit counts as 25 features.
    cost = 1 + len(features.biases) * (len(features.groups) + 25 * hidden) / 25_000
    for_rows = 16 * np.clip(rows**0.5, 5, 100)  # From 80 to 1,600 steps.
    affordable = 16 * max(2, 900 / cost**1.5)  # This is under 1,600 from a cost of about 4.
    return max(16, round(effort * min(for_rows, affordable)))


def _score_column(
    column: Column, cells: Words, rows: np.ndarray, probs: np.ndarray, medians: np.ndarray | None
) -> Record | None:
    """The accuracy on held-out `rows`, or for numbers the mean error, beside a constant guess's."""
    if not rows.size:
        return None
    best, nearest = column.best(probs), column.nearest(cells)
    others = np.delete(nearest, rows)
    others = others[others >= 0] if (others >= 0).any() else np.zeros(1, int)
    if column.kind != "number":
        guesses = best, np.bincount(others).argmax()
        return Record(len(rows), *(float(np.mean(nearest[rows] == guess)) for guess in guesses))
    numbers = column.numbers_of(cells)[rows]
    scored, others = ~np.isnan(numbers), others[others < len(column.numbers)]
    if not (scored.any() and others.size):
        return None
    if medians is None:
        medians = column.quantiles(probs[scored], [0.5])[:, 0]
    errors = numbers[scored] - medians, numbers[scored] - np.median(column.numbers[others])
    return Record(int(scored.sum()), *(float(np.abs(error).mean()) for error in errors))
