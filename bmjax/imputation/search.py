"""Choosing a machine's size and priors by how well it predicts cells that it was not shown."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from . import sampling, training
from .features import Features, Unit
from .places import Places
from .training import Settings

HELD_SHARE, MOST_HELD_ROWS, MOST_ROWS = 0.12, 2000, 50_000
SPREAD, SPREAD_STEP = 0.15, 3
FEW, MANY, HIDDEN_SPREADS = 16, 64, (0.5, 1.0)
TRIALS, FINAL_TRIALS = 6, 2  # the most; the last learning is as long as so many
DOUBT = 0.5  # the standard errors by which a trial must beat the best so far
Progress = Callable[[float], None]  # is told what share of the work is done


class Trial(NamedTuple):
    settings: Settings
    state: training.State
    chances: np.ndarray  # (held rows, places)
    surprises: np.ndarray  # -log P of each held cell


class Found(NamedTuple):
    """The machine, and what the best trial made of the `held` cells (rows, units) of `rows`."""

    places: Places
    settings: Settings
    rows: np.ndarray
    held: np.ndarray
    chances: np.ndarray


def learned(
    random: np.random.Generator,
    units: Sequence[Unit],
    bins: np.ndarray,
    effort: float,
    progress: Progress,
) -> Found:
    """Try settings on most of the known cells, then go on from the best trial with all of them."""
    order = random.permutation(len(bins))[:MOST_ROWS]
    bins = bins[order]
    scored = (bins >= 0) & ~np.array([unit.input for unit in units])
    held = scored & (random.random(bins.shape) < HELD_SHARE)
    held[MOST_HELD_ROWS:] = False
    shown, features = np.where(held, -1, bins), Features.of(units, bins)
    at_rows, at_units = np.nonzero(held)
    at_places, done = features.grid.starts[at_units] + bins[held], 0.0

    def learn(
        state: training.State, bins: np.ndarray, settings: Settings, length: int
    ) -> tuple[training.State, Places]:
        rounds = _rounds(features, len(bins), settings.hidden, effort)

        def tick() -> None:
            nonlocal done
            done += 1 / rounds
            progress(done / (TRIALS + FINAL_TRIALS))

        targets = scored & (bins >= 0)
        return training.learn(
            random, features, state, bins, targets, settings, rounds * length, tick
        )

    def trial(settings: Settings) -> Trial:
        state, places = learn(training.start(random, features, settings), shown, settings, 1)
        chances, _ = sampling.posterior(random, places, shown[:MOST_HELD_ROWS], 4, 24)
        return Trial(settings, state, chances, -np.log(chances[at_rows, at_places] + 1e-3))

    best = first = trial(Settings(0, SPREAD))
    for spread in (SPREAD * SPREAD_STEP, SPREAD / SPREAD_STEP):
        if best is first:
            best = _better(best, trial(Settings(0, spread)))
    for spread in HIDDEN_SPREADS:
        best = _better(best, trial(Settings(FEW, best.settings.spread, spread)))
    if best.settings.hidden:
        best = _better(best, trial(best.settings._replace(hidden=MANY)))
    done = TRIALS
    _, places = learn(best.state, bins, best.settings, FINAL_TRIALS)
    return Found(places, best.settings, order[:MOST_HELD_ROWS], held[:MOST_HELD_ROWS], best.chances)


def _better(best: Trial, rival: Trial) -> Trial:
    gains = best.surprises - rival.surprises
    return rival if gains.sum() > DOUBT * np.sqrt(np.sum(gains**2)) else best


def _rounds(features: Features, rows: int, hidden: int, effort: float) -> int:
    """More rows bear more learning, and a wide table can afford less."""
    places, size = features.values.shape
    cost = 1 + places * (size + 25 * hidden) / 25_000  # of a round, beside the cheapest
    return max(1, round(effort * min(np.clip(rows**0.5, 5, 100), max(12, 1200 / cost))))
