"""Hide a fifth of the known cells of some tables, and fill them beside scikit-learn's imputers.

The nearest neighbours get categories one-hot and numbers scaled to unit variance. The forests, of
100 trees in 5 rounds, classify the categories and regress the numbers.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

from bmjax.imputation import filling, learning
from bmjax.tables import matching, numerals, reading
from bmjax.tables.encoding import Encoding
from bmjax.tables.words import UNKNOWN, Words

TABLES = ("house-votes-84.data", "agaricus-lepiota.data", "credit.a.arff")
HIDDEN_SHARE, CALIBRATION_BINS = 0.2, 10
# From the cells with NaN, which columns are numbers, and a seed, to the filled cells
Imputer = Callable[[np.ndarray, np.ndarray, int], np.ndarray]


class Case:
    """A table's columns that vary. `truth` holds numbers, and categories by their number."""

    def __init__(self, path: Path) -> None:
        table = reading.read(path)
        encoding = matching.encoded(table, reading.Options(), {})
        self.columns = [encoding.columns[k] for k in encoding.units]
        self.cells = [table.cells[k] for k in encoding.units]
        self.numeric = np.array([column.kind == "number" for column in self.columns])
        self.truth = np.column_stack([self.coded(k, own) for k, own in enumerate(self.cells)])

    def coded(self, k: int, cells: Words) -> np.ndarray:
        if self.numeric[k]:
            numbers = [numerals.value(word, cells.decimal) for word in cells.words]
            return np.array([*numbers, None], float)[cells.index]
        return np.where(cells.index == UNKNOWN, np.nan, self.columns[k].nearest(cells))

    def ours(self, hidden: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The filled cells, as `bmjax complete` would give them, and their probabilities."""
        cells = [
            Words.of(np.where(own, "", words.typed), lambda w: not w)._replace(
                decimal=words.decimal
            )
            for words, own in zip(self.cells, hidden.T, strict=True)
        ]
        encoding = Encoding.of(cells, None, {})
        first, second = np.random.default_rng(seed).spawn(2)
        places = learning.learn(first, encoding, cells).places
        filled, chances = np.full((2, *hidden.shape), np.nan)
        for k, own in filling.fill(second, encoding, places, cells).items():
            column = encoding.columns[k]
            filled[own.rows, k] = self.coded(
                k, Words(list(column.values), own.best, column.decimal)
            )
            chances[own.rows, k] = own.probability
        return filled, chances


def baseline(cells: np.ndarray, numeric: np.ndarray, seed: int) -> np.ndarray:
    known = [own[own == own] for own in cells.T]
    usual = [
        np.median(own) if number else np.bincount(own.astype(int)).argmax()
        for own, number in zip(known, numeric, strict=True)
    ]
    return np.broadcast_to(usual, cells.shape)


def neighbours(cells: np.ndarray, numeric: np.ndarray, seed: int) -> np.ndarray:
    spreads, parts = np.nanstd(cells, axis=0), []
    for own, number, spread in zip(cells.T[:, :, None], numeric, spreads, strict=True):
        places = own / spread if number else own == np.arange(np.nanmax(own) + 1)
        parts.append(np.where(own == own, places, np.nan))
    edges = np.cumsum([part.shape[1] for part in parts])[:-1]
    filled = np.split(KNNImputer().fit_transform(np.hstack(parts)), edges, axis=1)
    return np.column_stack(
        [
            own[:, 0] * spread if number else own.argmax(axis=1)
            for own, number, spread in zip(filled, numeric, spreads, strict=True)
        ]
    )


class Forest(BaseEstimator):
    """`IterativeImputer` takes one estimator, so this one classifies where the target is negative."""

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


PEERS: dict[str, Imputer] = {"most common": baseline, "neighbours": neighbours, "forests": forests}


def reliability(chances: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each tenth of probability that occurs: its cells, their mean, and the share right."""
    bins = np.minimum(chances * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    counts, stated, found = (np.bincount(bins, own) for own in (None, chances, right))
    used = counts > 0
    return counts[used], stated[used] / counts[used], found[used] / counts[used]


def compare(path: Path, seeds: int, peers: list[str]) -> tuple[np.ndarray, ...]:
    """Print a line for each method, and give bmjax's reliability."""
    case, stated, right = Case(path), [], []
    truth, numeric = case.truth, case.numeric
    for name in ("bmjax", *peers):
        scores = []
        for seed in range(seeds):
            hidden = (np.random.default_rng(seed).random(truth.shape) < HIDDEN_SHARE) & (
                truth == truth
            )
            began = time.perf_counter()
            if name == "bmjax":
                filled, chances = case.ours(hidden, seed)
                stated.append(chances[hidden & ~numeric])
                right.append((filled == truth)[hidden & ~numeric])
            else:
                filled = PEERS[name](np.where(hidden, np.nan, truth), numeric, seed)
            errors = np.abs(filled - truth) / np.nanstd(truth, axis=0)
            means = (
                np.ma.array(100 * (errors == 0), mask=~hidden | numeric).mean(),
                np.ma.array(errors, mask=~(hidden & numeric)).mean(),
            )
            scores.append(
                [
                    *(
                        np.ma.filled(mean, np.nan) if mean is not np.ma.masked else np.nan
                        for mean in means
                    ),
                    time.perf_counter() - began,
                ]
            )
        (accuracy, error, _), spreads = (
            np.mean(scores, axis=0),
            np.std(scores, axis=0) / max(1, seeds - 1) ** 0.5,
        )
        cells = [f"{accuracy:.1f} ± {spreads[0]:.1f}", f"{error:.3f} ± {spreads[1]:.3f}"]
        cells = [cell if "nan" not in cell else "" for cell in cells]
        counts, said, found = reliability(np.concatenate(stated), np.concatenate(right))
        calibration = (
            f"{counts @ np.abs(said - found) / counts.sum():.3f}"
            if name == "bmjax" and counts.size
            else ""
        )
        print(
            f"| {path.stem} | {name} | {' | '.join(cells)} | {calibration} | {np.median(scores, axis=0)[2]:.1f} |",
            flush=True,
        )
    return counts, said, found


def main() -> None:
    folder = Path(os.environ.get("BMJAX_DATA", "")) / "tables"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path, default=[folder / name for name in TABLES])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmarks"))
    options = parser.parse_args()
    for path in (path for path in options.tables if not path.exists()):
        parser.exit(message=f"left out: there is no {path}; set BMJAX_DATA, or name tables\n")
    print("| Table | Method | Right, % | Error, in deviations | Calibration error | Seconds |")
    print("|---" * 6 + "|")
    figure = Figure((3.6, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for path in options.tables:
        counts, said, found = compare(path, options.seeds, options.peers)
        errors = np.sqrt(said * (1 - said) / counts)
        axes.errorbar(
            *(own[counts >= 20] for own in (said, found, errors)), fmt="o-", ms=3, label=path.stem
        )
    axes.set(xlabel="stated probability", ylabel="share of cells right", aspect="equal")
    axes.legend(frameon=False)
    options.out.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.out / "reliability.png", dpi=140)


if __name__ == "__main__":
    main()
