"""Hide a fifth of the known cells of some tables, and fill them beside other imputers.

The nearest neighbours and the linear imputer get categories one-hot and numbers scaled to unit
variance. The forests, of 100 trees in 5 rounds, classify the categories and regress the numbers.
miceforest makes 5 rounds with no mean matching, which is its most accurate setting.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

from bmjax.tables import matching
from bmjax.tables.cells import numerals
from bmjax.tables.cells.words import UNKNOWN, Words
from bmjax.tables.columns import SCALES
from bmjax.tables.encoding import Encoding, kinds
from bmjax.tables.formats import reading
from bmjax.tables.imputer import filling, recipe

from . import more_tables

TABLES = ["house-votes-84.data", "agaricus-lepiota.data", "credit.a.arff", "glass.arff"]
TABLES += ["sonar.arff", "abalone.arff", "autoprice.arff", "bfi.csv"]
HIDDEN_SHARE, CALIBRATION_BINS = 0.2, 10
# From the cells with NaN, which columns are numbers, and a seed, to the filled cells
Imputer = Callable[[np.ndarray, np.ndarray, int], np.ndarray]


class Trial(NamedTuple):
    """Of the hidden categories, which were right and how sure; of the numbers, the errors.

    Grades count as numbers. `covered` says which of the other numbers were within their intervals.
    """

    right: np.ndarray
    probs: np.ndarray
    errors: np.ndarray
    covered: np.ndarray
    seconds: float


class Case:
    """A table's columns that vary. `truth` holds numbers, and categories by their number."""

    def __init__(self, path: Path) -> None:
        table = reading.read(path)
        encoding = matching.infer_encoding(table, reading.Options(), {})
        self.columns = [encoding.columns[k] for k in encoding.units]
        self.cells = [table.cells[k] for k in encoding.units]
        numeric = (n for n, k in enumerate(encoding.units) if k in table.sheet.numeric)
        self.declared = dict.fromkeys(numeric, kinds.NO_CODES)  # as the file declares them
        self.numeric = np.array([column.kind in SCALES for column in self.columns])
        self.truth = np.column_stack([self.coded(k, words) for k, words in enumerate(self.cells)])

    def coded(self, k: int, cells: Words) -> np.ndarray:
        if self.numeric[k]:
            numbers = [numerals.value(word, cells.decimal) for word in cells.words]
            return np.array([*numbers, None], float)[cells.of_rows]
        return np.where(cells.of_rows == UNKNOWN, np.nan, self.columns[k].nearest(cells))

    def ours(self, hidden: np.ndarray, seed: int) -> np.ndarray:
        """The filled cells, their intervals' ends and their probabilities, as in `complete`."""
        cells = [
            Words.of(np.where(is_hidden, "", words.typed))._replace(decimal=words.decimal)
            for words, is_hidden in zip(self.cells, hidden.T, strict=True)
        ]
        encoding = Encoding.of(cells, None, self.declared)
        first, second = np.random.default_rng(seed).spawn(2)
        encoding, machine, *_ = recipe.learn(first, encoding, cells)
        answers = np.full((4, *hidden.shape), np.nan)
        for k, filled in filling.fill(second, encoding, machine, cells).items():
            parts = filled.best, filled.low, filled.high
            spelled = (filling.spell(encoding.columns[k], part) for part in parts)
            words = (Words.of(part)._replace(decimal=cells[k].decimal) for part in spelled)
            answers[:, filled.rows, k] = (
                *(self.coded(k, part) for part in words),
                filled.probability,
            )
        return answers


def baseline(cells: np.ndarray, numeric: np.ndarray, seed: int) -> np.ndarray:
    known = [column[column == column] for column in cells.T]
    usual = [
        np.median(column) if number else np.bincount(column.astype(int)).argmax()
        for column, number in zip(known, numeric, strict=True)
    ]
    return np.broadcast_to(usual, cells.shape)


def one_hot(imputer: Any, cells: np.ndarray, numeric: np.ndarray, seed: int) -> np.ndarray:
    spreads, parts = np.nanstd(cells, axis=0), []
    for column, number, spread in zip(cells.T[:, :, None], numeric, spreads, strict=True):
        entries = column / spread if number else column == np.arange(np.nanmax(column) + 1)
        parts.append(np.where(column == column, entries, np.nan))
    edges = np.cumsum([part.shape[1] for part in parts])[:-1]
    with warnings.catch_warnings(action="ignore"):  # that it has not converged
        filled = np.split(imputer().fit_transform(np.hstack(parts)), edges, axis=1)
    return np.column_stack(
        [
            column[:, 0] * spread if number else column.argmax(axis=1)
            for column, number, spread in zip(filled, numeric, spreads, strict=True)
        ]
    )


class Forest(BaseEstimator):
    """`IterativeImputer` takes one estimator. This one classifies a target that is negative."""

    def __init__(self, random_state: int) -> None:
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> "Forest":
        kind = RandomForestClassifier if y.max() < 0 else RandomForestRegressor
        self.forest_ = kind(random_state=self.random_state, n_jobs=-1).fit(X, y)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.forest_.predict(X)


def forests(cells: np.ndarray, numeric: np.ndarray, seed: int) -> np.ndarray:
    shifts = np.where(numeric, np.nanmin(cells, axis=0), np.nanmax(cells, axis=0) + 1)
    imputer = IterativeImputer(Forest(seed), max_iter=5, initial_strategy="most_frequent")
    with warnings.catch_warnings(action="ignore"):  # that it has not converged
        return imputer.fit_transform(cells - shifts) + shifts


def miceforest(cells: np.ndarray, numeric: np.ndarray, seed: int) -> np.ndarray:
    import pandas
    from miceforest import ImputationKernel

    frame = pandas.DataFrame(cells).add_prefix("column")
    frame = frame.astype(dict.fromkeys(frame.columns[~numeric], "category"))
    with warnings.catch_warnings(action="ignore"):  # of rare categories
        kernel = ImputationKernel(frame, mean_match_candidates=0, random_state=seed)
        kernel.mice(5)
    return kernel.complete_data().to_numpy(float)


PEERS: dict[str, Imputer] = {
    "most common": baseline,
    "neighbours": partial(one_hot, KNNImputer),
    "linear": partial(one_hot, IterativeImputer),
    "forests": forests,
    "miceforest": miceforest,
}


def reliability(probs: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each tenth of probability that occurs: its cells, their mean, and the share right."""
    bins = np.minimum(probs * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    counts, stated, observed = (np.bincount(bins, weights) for weights in (None, probs, right))
    used = counts > 0
    return counts[used], stated[used] / counts[used], observed[used] / counts[used]


def trial(case: Case, method: str, seed: int) -> Trial:
    truth, numeric = case.truth, case.numeric
    hidden = (np.random.default_rng(seed).random(truth.shape) < HIDDEN_SHARE) & (truth == truth)
    began, (low, high, probs) = time.perf_counter(), np.full((3, *truth.shape), np.nan)
    if method == "bmjax":
        filled, low, high, probs = case.ours(hidden, seed)
    else:
        filled = PEERS[method](np.where(hidden, np.nan, truth), numeric, seed)
    errors, categories = np.abs(filled - truth) / np.nanstd(truth, axis=0), hidden & ~numeric
    seconds = time.perf_counter() - began
    covered = ((low <= truth) & (truth <= high))[hidden & (low == low)]
    return Trial(
        errors[categories] == 0, probs[categories], errors[hidden & numeric], covered, seconds
    )


def compare(path: Path, seeds: int, peers: list[str]) -> tuple[np.ndarray, ...]:
    """Print a line for each method, and give bmjax's reliability."""
    case = Case(path)
    for method in ("bmjax", *peers):
        right, probs, errors, covered, seconds = zip(
            *(trial(case, method, seed) for seed in range(seeds)), strict=True
        )
        cells = [path.stem, method, _mean(right, 100, ".1f"), _mean(errors, 1, ".3f")]
        cells += [_mean(covered, 100, ".1f"), ""]
        if method == "bmjax":
            counts, stated, observed = reliability(np.concatenate(probs), np.concatenate(right))
            cells[-1] = f"{counts @ np.abs(stated - observed) / max(1, counts.sum()):.3f}"
        print(f"| {' | '.join(cells)} | {np.median(seconds):.1f} |", flush=True)
    return counts, stated, observed


def _mean(of_seeds: tuple[np.ndarray, ...], scale: float, form: str) -> str:
    """With its standard error over the seeds."""
    means = [scale * values.mean() for values in of_seeds if values.size]
    if not means:
        return ""
    return f"{np.mean(means):{form}} ± {np.std(means) / max(1, len(means) - 1) ** 0.5:{form}}"


def main() -> None:
    folder = Path(os.environ.get("BMJAX_DATA", "")) / "tables"
    parser = argparse.ArgumentParser(description=__doc__)
    default = [*(folder / name for name in TABLES), *map(Path, more_tables.TABLES)]
    parser.add_argument("tables", nargs="*", type=Path, default=default)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmarks"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for number, path in enumerate(options.tables):
        if table := more_tables.TABLES.get(str(path)):
            options.tables[number] = options.out / f"{path}.csv"
            table().to_csv(options.tables[number], index=False)
        elif not path.exists():
            parser.exit(message=f"left out: there is no {path}; set BMJAX_DATA, or name tables\n")
    print(
        "| Table | Method | Right, % | Error, in deviations | Covered, % | Calibration | Seconds |"
    )
    print("|---" * 7 + "|")
    figure = Figure((3.6, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for path in options.tables:
        counts, stated, observed = compare(path, options.seeds, options.peers)
        errors, shown = np.sqrt(stated * (1 - stated) / counts), counts >= 20
        if counts.sum() > 3000:
            axes.errorbar(
                stated[shown], observed[shown], errors[shown], fmt="o-", ms=3, label=path.stem
            )
    axes.set(xlabel="stated probability", ylabel="share of cells right", aspect="equal")
    axes.legend(frameon=False)
    figure.savefig(options.out / "reliability.png", dpi=140)


if __name__ == "__main__":
    main()
