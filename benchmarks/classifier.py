"""`BoltzmannClassifier` beside logistic regression, with all the labels and with a tenth of them.

Both have their defaults, and get the same stratified splits, with a quarter of the rows for
testing. Logistic regression gets categories one-hot and numbers standardised, after a hole has
become a category or the mean. With a tenth of the labels, it takes those encodings from all rows.
"""

import argparse
import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import arff
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_digits
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from bmjax.sklearn import BoltzmannClassifier

# Each file's column of classes.
TABLES = {"house-votes-84.data": 0, "agaricus-lepiota.data": 0, "abalone.arff": 0}
TABLES |= {"credit.a.arff": -1, "glass.arff": -1, "sonar.arff": -1}
FIRST_SEED = 100  # The defaults were chosen with lower seeds, and on other tables.


def tables() -> Iterator[tuple[str, pd.DataFrame, np.ndarray]]:
    digits = load_digits(as_frame=True)
    yield "digits", digits.data, digits.target
    for name, target in TABLES.items():
        if not (path := Path(os.environ.get("BMJAX_DATA", "")) / "tables" / name).exists():
            print(f"left out: there is no {path}; set BMJAX_DATA")
            continue
        if path.suffix == ".arff":
            frame = pd.DataFrame(arff.loadarff(path)[0])
            frame = frame.map(lambda cell: cell.decode() if isinstance(cell, bytes) else cell)
        else:
            frame = pd.read_csv(path)
        classes = frame.pop(frame.columns[target])
        yield name, frame.replace("?", np.nan), pd.factorize(classes)[0]


def logistic_regression(train: pd.DataFrame, labels: np.ndarray, test: pd.DataFrame) -> np.ndarray:
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    inputs = encoder.fit_transform(train)
    model = LogisticRegression(max_iter=1000).fit(inputs[labels >= 0], labels[labels >= 0])
    return model.predict_proba(encoder.transform(test))


def trial(rows: pd.DataFrame, classes: np.ndarray, share: float, seed: int) -> list[float]:
    """Our accuracy and log loss, those of logistic regression, and the CPU seconds of our fit."""
    train, test, labels, truth = train_test_split(
        rows, np.asarray(classes), test_size=0.25, stratify=classes, random_state=seed
    )
    # The split is shuffled, so each class keeps the labels of its first rows, and at least one.
    of_class = pd.Series(labels).groupby(labels)
    labels = np.where(of_class.cumcount() < share * of_class.transform("size"), labels, -1)
    began = time.process_time()
    ours = BoltzmannClassifier(unlabelled=-1, random_state=seed).fit(train, labels)
    seconds = time.process_time() - began
    with warnings.catch_warnings(action="ignore"):  # of a category that is new in the test rows
        answers = ours.predict_proba(test), logistic_regression(train, labels, test)
    scores = (((p.argmax(axis=1) == truth).mean(), log_loss(truth, p)) for p in answers)
    return [*np.ravel(list(scores)), seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--tables", nargs="*", choices=["digits", *TABLES])
    options = parser.parse_args()
    print("| Table | Labels | bmjax, % | Logistic, % | Gain | Log loss | Logistic's | Seconds |")
    print("|---" * 8 + "|")
    seeds = range(FIRST_SEED, FIRST_SEED + options.seeds)
    for name, rows, classes in tables():
        for share in (1, 0.1) if not options.tables or name in options.tables else ():
            trials = np.transpose([trial(rows, classes, share, seed) for seed in seeds])
            ours, loss, theirs, their_loss, seconds = trials
            gains = 100 * (ours - theirs)
            gain = f"{gains.mean():+.1f} ± {gains.std(ddof=1) / len(gains) ** 0.5:.1f}"
            print(
                f"| {name} | {share:.0%} | {100 * ours.mean():.2f} | {100 * theirs.mean():.2f} |"
                f" {gain} | {loss.mean():.3f} | {their_loss.mean():.3f} |"
                f" {np.median(seconds):.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
