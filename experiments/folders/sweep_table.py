"""A sweep's table over seeds and replicas, as CSV, Markdown and LaTeX."""

import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from statistics import mean, stdev

from bmjax.io import atomic

from .sweeps import Row, group_rows, is_estimate, write_csv

KEY_LABELS = {
    "architecture.hidden": "Hidden units",
    "learning": "Learning method",
    "learning.rate": "Learning rate",
    "learning.steps": "Gradient steps",
    "learning.l1": "L1 penalty",
    "learning.l2": "L2 penalty",
    "dataset.train": "Training data",
}
VALUE_LABELS = {"semi_restricted": "semi-restricted", "input_output": "input-output"}
HEADINGS = {
    "test_log_likelihood": "Test log-likelihood",
    "valid_log_likelihood": "Validation log-likelihood",
    "kl": "KL divergence",
    "train_log_likelihood": "Training log-likelihood",
    "fit": "Fit",
    "precision": "Precision",
    "test_recall": "Test recall",
    "completion_accuracy": "Completion accuracy",
    "success": "Success",
    "learning_seconds": "Seconds",
}
LATEX_ESCAPES = str.maketrans(
    {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
    | {mark: f"\\{mark}" for mark in "&%$#_{}"}
)


def write(sweep: Path, rows: list[Row], keys: list[str]) -> list[str]:
    """Write table.csv, table.md and table.tex, and return the lines to print."""
    keys = [key for key in keys if key != "seed"]
    count = len(rows)
    rows = [row for row in rows if row["status"] not in ("failed", "unfinished", "diverged")]
    metrics = [name for name in HEADINGS if any(row.get(name) is not None for row in rows)]
    if not metrics:
        return []
    lines = [
        dict(zip(keys, values, strict=True)) | _pool_rows(members, metrics)
        for values, members in group_rows(rows, keys).items()
    ]
    write_csv(sweep / "table.csv", lines)
    if "test_log_likelihood" in metrics and "valid_log_likelihood" in metrics:
        metrics.remove("valid_log_likelihood")  # The table must fit a page.
    labels = {key: value_labels(key, (line[key] for line in lines)) for key in keys}
    headings = [HEADINGS[name] for name in metrics]
    words = [[*map(key_label, keys), "Runs", "Parameters", *headings]]
    words += [[labels[key][line[key]] for key in keys] for line in lines]
    numbers: list[list[str]] = [[]] + [_cells(line, lines, metrics) for line in lines]
    caption = "Likelihoods and KL are in nats per row."
    if len(rows) > len(lines):
        caption = f"Means ± standard deviations over the runs. {caption}"
    if left_out := count - len(rows):
        caption += f" {left_out} of {count} runs diverged or did not finish, and are left out."
    if any("*" in cell for cells in numbers for cell in cells):
        caption += " * Estimated."
    markdown = _markdown(words, numbers, len(keys))
    escaped_caption = caption.replace("*", r"\*")
    atomic.write_text(sweep / "table.md", "\n".join([*markdown, "", escaped_caption, ""]))
    atomic.write_text(sweep / "table.tex", _latex(words, numbers, len(keys), caption))
    return [*markdown, caption, f"tables: {sweep / 'table'}.csv, .md and .tex"]


def key_label(key: str) -> str:
    return KEY_LABELS.get(key) or key.rpartition(".")[2].replace("_", " ").capitalize()


def value_labels(key: str, values: Iterable[str]) -> dict[str, str]:
    """An option of a config group is spelled as words, and paths lose the folder they share."""
    values = list(values)
    if "." not in key and key != "init":
        return {value: VALUE_LABELS.get(value, value.replace("_", " ")) for value in values}
    folder_length = len(os.path.commonprefix(values).rpartition("/")[0])  # noqa: RUF071
    return {value: value[folder_length:].lstrip("/") for value in values}


def _pool_rows(rows: list[Row], metrics: list[str]) -> Row:
    """The mean and the standard deviation of each metric over the runs of one setting."""
    line: Row = {
        "runs": len(rows),
        "parameters": max(row.get("parameters", 0) for row in rows) or None,
    }
    for name in metrics:
        values = [row[name] for row in rows if row.get(name) is not None]
        line[f"{name}_mean"] = mean(values) if values else None
        line[f"{name}_deviation"] = stdev(values) if len(values) > 1 else None
        if name == "kl" or name.endswith("likelihood"):
            has_estimates = any(is_estimate(row, name) for row in rows)
            line[f"{name}_method"] = "estimate" if has_estimates else "exact"
    return line


def _cells(line: Row, lines: list[Row], metrics: list[str]) -> list[str]:
    cells = [str(line["runs"]), f"{line['parameters']:,}" if line["parameters"] else ""]
    for name in metrics:
        # A column has enough decimals to show one digit of its smallest deviation.
        deviations = sorted(filter(None, (other[f"{name}_deviation"] for other in lines)))
        places = -math.floor(math.log10(deviations[0])) if deviations else 3
        places = min(max(places, 2), 4)
        if name == "learning_seconds":
            places = 1 if min(other[f"{name}_mean"] or 0 for other in lines) >= 1 else 3
        statistics = line[f"{name}_mean"], line[f"{name}_deviation"]
        cell = " ± ".join(f"{value:.{places}f}" for value in statistics if value is not None)
        cells.append(f"{cell}*" if line.get(f"{name}_method") == "estimate" else cell)
    return cells


def _markdown(words: list[list[str]], numbers: list[list[str]], key_count: int) -> list[str]:
    """A row is its `words`, which are escaped, and then its `numbers`. Keys align left."""
    rows = [
        [re.sub(r"([\\`*_|<\[$])", r"\\\1", word) for word in labels] + cells
        for labels, cells in zip(words, numbers, strict=True)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, [("-" if k < key_count else ":").rjust(n, "-") for k, n in enumerate(widths)])
    aligners = [str.ljust if k < key_count else str.rjust for k in range(len(widths))]
    padded = ([aligners[k](cell, widths[k]) for k, cell in enumerate(row)] for row in rows)
    return [f"| {' | '.join(row)} |" for row in padded]


def _latex(words: list[list[str]], numbers: list[list[str]], key_count: int, caption: str) -> str:
    """The same table for booktabs, with its numbers in math mode."""

    def mathematics(cell: str) -> str:
        formula = cell.replace("±", r"\pm").replace(",", "{,}").replace("*", "^{*}")
        return f"${formula}$" if cell else ""

    head, *rows = (
        " & ".join([*(word.translate(LATEX_ESCAPES) for word in labels), *map(mathematics, cells)])
        + r" \\"
        for labels, cells in zip(words, numbers, strict=True)
    )
    caption = caption.replace("±", r"$\pm$").replace("* ", "$^{*}$")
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
