import csv
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from bmjax.experiments.components.datasets import Dataset
from bmjax.experiments.run.classification import _cell_widths
from bmjax.learning.final_classification import classify
from bmjax.machine.known import data_clamp

import oracle
import runs


def test_the_answers_are_the_most_probable_values_of_the_rows_that_have_outputs():
    machine = oracle.example("input_output", scale=2)
    rows = oracle.random_rows(machine, count=40, missing=0.1)
    answers = classify(oracle.KEY, machine, data_clamp(machine.layout, rows), (1, 1))
    rows = rows[~np.isnan(rows).any(axis=1)]
    probs = [np.diag(oracle.cooccurrences(machine, 1, oracle.padded(machine, r[:2]))) for r in rows]
    best = np.array(probs)[:, 2:4] > 0.5
    np.testing.assert_array_equal(answers, [rows[:, 2:], best])
    classes, counts = answers.confusion(4)
    assert classes.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    pairs = Counter(zip(rows[:, 2:] @ [2, 1], best @ [2, 1], strict=True))
    assert {tuple(pair): counts[*pair] for pair in np.argwhere(counts)} == pairs
    assert answers.accuracy == counts.trace() / len(rows)
    assert answers.confusion(3) is None


def test_one_hot_binary_outputs_are_one_cell():
    machine = oracle.example("input_output", scale=2)
    rows = np.array([[0, 0, 1, 0], [0, 1, 0, 1], [1, 0, 0, 1], [1, 1, 1, 0]])
    clamp = data_clamp(machine.layout, rows)
    run = SimpleNamespace(layout=machine.layout, rows={"train": clamp}, dataset=Dataset(rows))
    assert _cell_widths(run) == (2,)


@pytest.mark.slow
def test_a_run_reports_its_accuracy_and_its_confusion_by_name(command):
    Path("train.csv").write_text("size,kind\n" + "big,=dog\nsmall,cat\nwee,mouse\n" * 9)
    Path("test.csv").write_text("size,kind\n" + "big,=dog\n" * 3 + "big,cat\nwee,mouse\nwee,\n")
    job = "dataset=file dataset.train=train.csv dataset.test=test.csv dataset.inputs=size"
    job += " architecture.hidden=0 learning=exact learning.steps=100 hydra.run.dir=run"
    done = command("train", *job.split(), *runs.QUIET)
    assert "test accuracy: 80.0% of 5 rows, against 60.0%" in done.out, done.err
    assert list(csv.reader(Path("run/confusion.csv").read_text().splitlines()))[1:] == [
        ["'=dog", "3", "0", "0"],
        ["cat", "1", "0", "0"],
        ["mouse", "0", "0", "1"],
    ]
    assert "dog" not in Path("run/summary.json").read_text()  # The summary goes to W&B.
