"""A sweep's table over seeds and replicas, as CSV, Markdown and LaTeX."""

import math
import re
from collections import Counter
from pathlib import Path
from statistics import mean, stdev
from typing import NamedTuple

from bmjax.io import atomic

from .labels import FAILURE_LABELS, key_label, value_labels
from .sweeps import QUARTILES, Row, group_rows, is_estimate, pooled_values, quartiles, write_csv

HEADINGS = {
    "test_log_likelihood": "Test log-likelihood",
    "valid_log_likelihood": "Validation log-likelihood",
    "kl": "KL divergence",
    "train_log_likelihood": "Training log-likelihood",
    "fit": "Pearson r",
    "precision": "Contact PPV",
    "test_accuracy": "Test accuracy",
    "test_recall": "Test recall",
    "completion_accuracy": "Completion accuracy",
    "success": "Success rate",
    "learning_seconds": "Training time (s)",
}
LATEX_ESCAPES = str.maketrans(
    {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
    | {mark: f"\\{mark}" for mark in "&%$#_{}"}
)


class Cell(NamedTuple):
    """A number as it is printed, with its quartiles if it has any."""

    value: str
    quartiles: tuple[str, str] | None = None
    is_estimate: bool = False

    def markdown(self) -> str:
        spread = " [{}, {}]".format(*self.quartiles) if self.quartiles else ""
        return (self.value or "n/a") + "*" * self.is_estimate + spread

    def latex(self) -> str:
        spread = r"\;{{\scriptstyle[{},\,{}]}}".format(*self.quartiles) if self.quartiles else ""
        formula = self.value.replace(",", "{,}") + "^{*}" * self.is_estimate + spread
        return f"${formula}$" if formula else "n/a"


def write(folder: Path, rows: list[Row], keys: list[str], note: str = "") -> list[str]:
    """Write table.csv, table.md and table.tex, and return the lines to print."""
    keys = [key for key in keys if key != "seed"]
    metrics = [name for name in HEADINGS if any(row.get(name) is not None for row in rows)]
    if not metrics:
        return []
    lines = [
        dict(zip(keys, values, strict=True)) | _pool_rows(members, metrics)
        for values, members in group_rows(rows, keys).items()
    ]
    write_csv(folder / "table.csv", lines)
    if "test_log_likelihood" in metrics and "valid_log_likelihood" in metrics:
        metrics.remove("valid_log_likelihood")  # The table must fit a page.
    labels = {key: value_labels(key, (line[key] for line in lines)) for key in keys}
    counts = [name for name in ("runs", "failed", "parameters") if any(x[name] for x in lines)]
    words = [
        [*map(key_label, keys), *map(str.capitalize, counts), *map(HEADINGS.__getitem__, metrics)]
    ]
    words += [[labels[key][line[key]] for key in keys] for line in lines]
    columns = [[Cell("" if x[name] is None else f"{x[name]:,}") for x in lines] for name in counts]
    columns += [_column(lines, name) for name in metrics]
    cells = [(), *zip(*columns, strict=True)]
    caption = _caption(rows, [cell for column in columns for cell in column], note)
    markdown = _markdown(words, cells, len(keys))
    escaped_caption = caption.replace("*", r"\*")
    atomic.write_text(folder / "table.md", "\n".join([*markdown, "", escaped_caption, ""]))
    atomic.write_text(folder / "table.tex", _latex(words, cells, len(keys), caption))
    return [*markdown, caption, f"tables: {folder / 'table'}.csv, .md and .tex"]


def _pool_rows(rows: list[Row], metrics: list[str]) -> Row:
    """The statistics of each metric over those runs of one setting that did not fail."""
    line: Row = {
        "runs": len(rows),
        "failed": sum(bool(row["failure"]) for row in rows),
        "parameters": max(row.get("parameters", 0) for row in rows) or None,
    }
    for name in metrics:
        values = pooled_values(rows, name)
        for statistic, value in quartiles(values, name).items():
            line[f"{name}_{statistic}"] = value if values else None
        line[f"{name}_mean"] = mean(values) if values else None
        line[f"{name}_deviation"] = stdev(values) if len(values) > 1 else None
        if name == "kl" or name.endswith("likelihood"):
            has_estimates = any(is_estimate(row, name) for row in rows if not row["failure"])
            line[f"{name}_method"] = "estimate" if has_estimates else "exact"
    return line


def _column(lines: list[Row], metric: str) -> list[Cell]:
    """A metric's cells, with enough decimals to show one digit of a typical range."""
    filled = [line for line in lines if line[f"{metric}_median"] is not None]
    ranges = sorted(filter(None, (x[f"{metric}_q75"] - x[f"{metric}_q25"] for x in filled)))
    places = min(max(-math.floor(math.log10(ranges[len(ranges) // 2])), 2), 4) if ranges else 3
    if metric == "learning_seconds":
        shortest = min((line[f"{metric}_median"] for line in filled), default=1)
        places = 1 if shortest >= 1 else 2 if shortest >= 0.1 else 3

    def cell(line: Row) -> Cell:
        if line[f"{metric}_median"] is None:
            return Cell("")
        middle, low, high = (f"{line[f'{metric}_{name}']:.{places}f}" for name in QUARTILES)
        has_spread = line[f"{metric}_deviation"] is not None and metric != "success"
        is_estimated = line.get(f"{metric}_method") == "estimate"
        return Cell(middle, (low, high) if has_spread else None, is_estimated)

    return list(map(cell, lines))


def _caption(rows: list[Row], cells: list[Cell], note: str) -> str:
    sentences = ["Likelihoods and KL are in nats per row.", note]
    if any(cell.quartiles for cell in cells):
        sentences.insert(0, "Median [lower quartile, upper quartile] over the runs.")
    if causes := Counter(row["failure"] for row in rows if row["failure"]):
        counts = (f"{count} {FAILURE_LABELS.get(name, name)}" for name, count in causes.items())
        sentences.append(
            f"Failed runs ({causes.total()} of {len(rows)}) are left out: {', '.join(counts)}."
        )
    if any("success" in row for row in rows):
        sentences.append("The success rate is the share of all runs.")
    if any(cell.is_estimate for cell in cells):
        sentences.append("* Estimated by annealed importance sampling.")
    return " ".join(filter(None, sentences))


def _markdown(words: list[list[str]], numbers: list[tuple], key_count: int) -> list[str]:
    """A row is its `words`, which are escaped, and then its `numbers`. Keys align left."""
    rows = [
        [re.sub(r"([\\`*_|<\[$])", r"\\\1", word) for word in labels]
        + list(map(Cell.markdown, cells))
        for labels, cells in zip(words, numbers, strict=True)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, [("-" if k < key_count else ":").rjust(n, "-") for k, n in enumerate(widths)])
    aligners = [str.ljust if k < key_count else str.rjust for k in range(len(widths))]
    padded = ([aligners[k](cell, widths[k]) for k, cell in enumerate(row)] for row in rows)
    return [f"| {' | '.join(row)} |" for row in padded]


def _latex(words: list[list[str]], numbers: list[tuple], key_count: int, caption: str) -> str:
    """The same table for booktabs, with its numbers in math mode."""
    head, *rows = (
        " & ".join([*(word.translate(LATEX_ESCAPES) for word in labels), *map(Cell.latex, cells)])
        + r" \\"
        for labels, cells in zip(words, numbers, strict=True)
    )
    caption = caption.translate(LATEX_ESCAPES).replace("* ", "$^{*}$")
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{{'l' * key_count}{'r' * (len(words[0]) - key_count)}}}",
        *(r"\toprule", head, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
