"""Choosing a machine's size and priors by how well it predicts cells that it was not shown."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from . import sampling, training
from .features import Features, Unit
from .places import Places
from .training import Settings

HELD_SHARE, MOST_HELD_ROWS, MOST_ROWS = 0.12, 2000, 50_000
SPREADS, HIDDEN_SPREADS, SIZES = (0.03, 0.15), (0.3, 1.0), (16, 64)
TRIALS = len(SPREADS) + len(HIDDEN_SPREADS) + len(SIZES) - 1
FINAL_TRIALS = 2  # the last learning is as long as so many trials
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
    rounds, done = _rounds(features, len(bins), effort), 0
    at_rows, at_units = np.nonzero(held)
    at_places = features.grid.starts[at_units] + bins[held]

    def tick() -> None:
        nonlocal done
        done += 1
        progress(done / (rounds * (TRIALS + FINAL_TRIALS)))

    def trial(settings: Settings) -> Trial:
        state = training.start(random, features, settings)
        state, places = training.learn(
            random, features, state, shown, scored & ~held, settings, rounds, tick
        )
        chances, _ = sampling.posterior(random, places, shown[:MOST_HELD_ROWS], 4, 30)
        return Trial(settings, state, chances, -np.log(chances[at_rows, at_places] + 1e-4))

    def best_of(*trials: Trial) -> Trial:
        return min(trials, key=lambda trial: trial.surprises.sum())

    best = best_of(*(trial(Settings(0, spread)) for spread in SPREADS))
    spread = best.settings.spread
    best = best_of(best, *(trial(Settings(SIZES[0], spread, own)) for own in HIDDEN_SPREADS))
    for smaller, size in zip(SIZES, SIZES[1:], strict=False):
        if best.settings.hidden == smaller:
            best = best_of(best, trial(best.settings._replace(hidden=size)))
    done = rounds * TRIALS
    _, places = training.learn(
        random, features, best.state, bins, scored, best.settings, rounds * FINAL_TRIALS, tick
    )
    return Found(places, best.settings, order[:MOST_HELD_ROWS], held[:MOST_HELD_ROWS], best.chances)


def _rounds(features: Features, rows: int, effort: float) -> int:
    """More rows bear more learning, and a wide table can afford less."""
    wanted = np.clip(rows**0.5, 20, 80)
    return max(1, round(effort * min(wanted, max(12, 30_000 / len(features.values)))))
