import csv
import json
from pathlib import Path

import numpy as np
import pytest

import bmjax
from bmjax.tables import reading

import surveys
from runs import QUIET

WHOLE, HOLED = surveys.survey()
FORMS = surveys.forms(HOLED)
QUICK = "--effort", 0.25


def rows_of(path):
    return np.stack([own.typed for own in reading.read(path).cells], axis=1)


@pytest.fixture
def complete(command):
    Path("t.csv").write_bytes(FORMS["clean.csv"])

    def run(*arguments):
        outcome = command("complete", *arguments)
        assert outcome.status == 0, outcome.err
        return outcome

    return run


def test_every_form_of_file_gives_the_clean_one_s_completions(complete):
    found = {}
    for name, raw in FORMS.items():
        Path(name).write_bytes(raw)
        complete(name, "-o", f"out-{name}", "--effort", 0.05, "--cycles", 4)
        found[name] = surveys.cells(rows_of(f"out-{name}"), lambda c: c.lower().replace(",", "."))
    assert "" not in np.ravel(found["clean.csv"])
    assert [name for name in found if found[name] != found["clean.csv"]] == []


def test_it_fills_well_and_says_how_well(complete):
    out = complete("t.csv", "-o", "out.csv", "--probabilities", "p.csv", "--draws", 2).out
    whole, holes, filled = np.array(WHOLE), np.array(HOLED) == "", rows_of("out.csv")
    assert (filled == whole)[~holes].all()
    assert (filled == whole)[:, 1:4][holes[:, 1:4]].mean() > 0.8
    assert np.abs(filled[:, 5].astype(float) - whole[:, 5].astype(float))[holes[:, 5]].mean() < 5
    assert all(set(own) <= set(known) for own, known in zip(filled.T, whole.T, strict=True))
    for kind in ("identifier", "category", "binary", "ordered", "number", "constant", "baseline"):
        assert kind in out
    lines = list(csv.DictReader(Path("p.csv").read_text().splitlines()))
    assert len(lines) == holes.sum()
    for line in lines:
        assert filled[int(line["row"]) - 1, surveys.NAMES.index(line["column"])] == line["value"]
        assert 0 < float(line["probability"]) <= 1
    first, second = rows_of("out-1.csv"), rows_of("out-2.csv")
    assert (first == whole)[~holes].all()
    assert (first != second).any()


def test_a_saved_model_matches_names_and_leaves_new_categories(complete, command):
    complete("t.csv", "-o", "out.csv", "--save-model", "m.npz", *QUICK)
    Path("new.csv").write_text("PET;extra;Région;height\nfish;;north;\ndog;x;?;180,5\n")
    warnings = complete("new.csv", "-o", "new.csv", "--overwrite", "--model", "m.npz").err
    assert "has not seen 'fish'" in warnings
    assert "lacks 'smoker'" in warnings
    first, second = rows_of("new.csv").tolist()
    assert (first[:3], second) == (["fish", "", "north"], ["dog", "x", "Far West", "180,5"])
    assert 143 < float(first[3].replace(",", ".")) < 160

    assert command("sample", "m.npz", "-n", 50, "-o", "drawn.xlsx", "--cycles", 20).status == 0
    assert reading.read("drawn.xlsx").names == surveys.NAMES[1:]
    assert set(rows_of("drawn.xlsx")[:, 0]) == {"North", "Süd", "Far West"}
    assert (
        -8
        < json.loads(command("evaluate", "m.npz", "drawn.xlsx", "--json").out)["log_likelihood"]
        < 0
    )


def test_named_inputs_train_a_machine_that_predicts_the_rest(complete, command):
    keys = "dataset=file dataset.train=t.csv dataset.test=t.csv dataset.inputs=[pet,smoker]"
    small = "architecture.hidden=0 learning=exact learning.steps=200 hydra.run.dir=run"
    assert "category input" in command("train", *keys.split(), *small.split(), *QUIET).out
    assert bmjax.load("run/model.npz").layout.count("input") == 4 + 3
    Path("new.csv").write_text("smoker,pet,région\nYes,,\n?,dog,\n")
    complete("new.csv", "-o", "out.csv", "--model", "run/model.npz")
    assert Path("out.csv").read_text() == "smoker,pet,région\nYes,,North\n?,dog,Far West\n"
    command("sample", "run/model.npz", "-n", 2, "--inputs", "new.csv", "-o", "drawn.csv")
    assert rows_of("drawn.csv")[:, 1:3].tolist() == [["Yes", ""], ["", "dog"]]


def test_a_table_with_nothing_to_learn(complete):
    Path("t.csv").write_text("id,year\nP1,2026\nP2,\nP3,2026\nP4,2026\n")
    complete("t.csv", "-o", "out.csv")
    assert rows_of("out.csv")[:, 1].tolist() == ["2026"] * 4


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("-o t.csv", "would overwrite"),
        ("-o out.csv --probabilities out.csv", "would overwrite"),
        ("-o out.csv --save-model t.csv --overwrite", "would overwrite"),
        ("-o .", "it is a folder"),
        ("-o out.npy", "only numbers"),
        ("-o out.csv --type age=number", "no column 'age'"),
        ("-o out.csv --type pet=number", "it has none"),
        ("-o out.csv --type pet=colour", "must be one of"),
        ("-o out.csv --inputs id", "read as identifier"),
        ("-o out.csv --encoding klingon", "unknown encoding"),
        ("-o out.csv --draws 5000", "limit"),
        ("-o out.csv --model m.npz --type pet=keep", "drop --model"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(complete, command, line, cause):
    command("complete", "t.csv", *line.split()).assert_refused(cause)
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {
        "t.csv": FORMS["clean.csv"]
    }
