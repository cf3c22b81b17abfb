"""A restricted machine with Gaussian units, beside a normal distribution with a full covariance.

A fifth of the whole rows of a table's numbers are for testing, and a fifth for validation, which
chooses the machine's hidden units and when it stops, and the normal distribution's ridge.
"""

import argparse
import os
from pathlib import Path

import jax
import numpy as np
from scipy import stats

import bmjax
from benchmarks.imputation import Case


def compare(path: Path) -> str:
    case, key = Case(path), jax.random.key(0)
    rows = case.truth[:, [column.kind == "number" for column in case.columns]]
    rows = np.random.default_rng(0).permutation(rows[~np.isnan(rows).any(axis=1)])
    steps = [np.diff(np.unique(column)).min() for column in rows.T]
    rows += steps * np.random.default_rng(1).uniform(-0.5, 0.5, rows.shape)  # undoes the rounding
    test, valid, train = np.split(rows, [len(rows) // 5, 2 * len(rows) // 5])
    ridges = (np.cov(train.T) + np.diag(own * train.var(axis=0)) for own in (0, 1e-3, 1e-2, 0.1))
    normals = [stats.multivariate_normal(train.mean(axis=0), own) for own in ridges]
    normal = max(normals, key=lambda own: own.logpdf(valid).mean())
    units = bmjax.architectures.Group("x", rows.shape[1], kind="gaussian")
    starts = (bmjax.architectures.restricted(key, units, hidden) for hidden in (12, 64))
    fits = [bmjax.fit(key, own, train, steps=6000, valid=valid, patience=20) for own in starts]
    machine = max(
        (own.machine for own in fits),
        key=lambda own: bmjax.evaluate(key, own, valid).log_likelihood,
    )
    found = bmjax.evaluate(key, machine, test)
    ours, method = found.of_rows, found.method + ", with warnings" * bool(found.warnings)
    gains = ours - normal.logpdf(test)
    figures = f"{ours.mean():.2f} | {normal.logpdf(test).mean():.2f} | {gains.mean():.2f}"
    hidden = machine.layout.count("hidden")
    return f"| {path.stem} | {hidden} | {method} | {figures} ± {stats.sem(gains):.2f} |"


def main() -> None:
    folder = Path(os.environ.get("BMJAX_DATA", "")) / "tables"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tables", nargs="*", type=Path, default=[folder / "abalone.arff", folder / "credit.a.arff"]
    )
    print("| Table | Hidden units | Method | Machine | Normal | Gain |\n|---|---|---|---|---|---|")
    for path in parser.parse_args().tables:
        print(compare(path), flush=True)


if __name__ == "__main__":
    main()
