"""Choosing settings by a coordinate search."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from bmjax import checks
from bmjax.checks import Numbers

Settings = dict[str, Any]


def search(
    axes: Iterable[Sequence[Mapping[str, Any]]],
    score: Callable[[Settings], Numbers],
    *,
    trials: int | None = None,
    standard_errors: float = 0.0,
) -> Settings:
    """Start from the middle of every axis, and move along each in turn while the score rises.

    Each axis is tried toward its end first. Of two middles, the later is the start. The rounds
    repeat until one brings no move, and no settings are scored twice.

    >>> axes = [[{"x": x} for x in range(5)], [{"y": 1}, {"y": 2}]]
    >>> bmjax.search(axes, lambda settings: -abs(settings["x"] - 4) - settings["y"])
    {'x': 4, 'y': 1}

    Args:
        axes: Lists of options, each a dict of settings. One option of every axis is merged into
            the settings of a trial, and later axes override earlier ones.
        score: From settings to a number, such as a validation log-likelihood, or to an array
            with one for each of the same validation rows. Higher is better, and NaN is the worst.
        trials: The most calls of `score`.
        standard_errors: By how many a rival must win. They come from the differences between two
            arrays of scores.
    """
    axes = list(axes)
    are_lists = all(isinstance(axis, Sequence) and axis for axis in axes)
    if not (are_lists and all(isinstance(option, Mapping) for axis in axes for option in axis)):
        raise ValueError("each of the axes must be a list of one or more dicts of settings")
    if not standard_errors >= 0:
        raise ValueError(f"standard_errors cannot be negative, got {standard_errors}")
    max_trials = np.inf if trials is None else checks.count(trials, "trials")
    tried: list[Settings] = []
    scores: list[np.ndarray] = []

    def settings_at(indices: list[int]) -> Settings:
        return {k: v for axis, i in zip(axes, indices, strict=True) for k, v in axis[i].items()}

    def score_at(indices: list[int]) -> np.ndarray:
        if (settings := settings_at(indices)) not in tried:
            if len(tried) >= max_trials:
                return np.array(-np.inf)
            tried.append(settings)
            scores.append(np.fmax(np.asarray(score(dict(settings)), float), -np.inf))
        return scores[tried.index(settings)]

    best, previous = [len(axis) // 2 for axis in axes], None
    while best != previous:
        previous = best
        for number, direction in product(range(len(axes)), (1, -1)):
            while 0 <= (index := best[number] + direction) < len(axes[number]):
                rival = [*best[:number], index, *best[number + 1 :]]
                if not _improves(score_at(best), score_at(rival), standard_errors):
                    break
                best = rival
    return settings_at(best)


def _improves(old: np.ndarray, new: np.ndarray, standard_errors: float) -> bool:
    if not (np.isfinite(old).all() and np.isfinite(new).all()):
        return bool(new.sum() > old.sum())
    if standard_errors and not new.ndim:
        raise ValueError("with standard_errors, score must give an array: a number for each row")
    gains = new - old  # If their mean is 0, their norm is the standard error of their sum.
    return bool(np.sum(gains) > standard_errors * np.linalg.norm(gains))
