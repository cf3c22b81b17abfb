"""What every command that writes a file refuses, and how it keeps users' text."""

import csv
import errno
import json
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import bmjax
from bmjax.experiments import figures
from bmjax.experiments.commands import sample
from bmjax.experiments.folders import sweep_table, sweeps
from bmjax.io import atomic, models
from bmjax.tables import matching
from bmjax.tables.formats import reading
from bmjax.tables.formats.reading import Options
from bmjax.tables.imputer import recipe

import oracle
import runs

TABLE = "=town,pet,code\n" + "Hull,=1+1,1E10\nEly,-ve,2E10\nYork,cat,x\n" * 4
NAMES = ["1E10", "007", "=1+1", "@SUM(A1)", "-2+3", "+A1", "plain"]


def csv_rows(path):
    with open(path, newline="") as file:
        return list(csv.reader(file))


def sheet_rows(path):
    sheet = openpyxl.load_workbook(path).active
    assert all(cell.data_type != "f" for row in sheet for cell in row)
    return list(map(list, sheet.values))


@pytest.fixture
def files(command):
    """A table and a model of it with no weights, a family and its model, and a model of bits."""
    Path("t.csv").write_text(TABLE)
    encoding = matching.infer_encoding(reading.read("t.csv"), Options(), {})
    machine = recipe.machine_of(encoding, np.zeros((9, 9), "f"), np.zeros(9, "f"))
    models.write("table.npz", machine, None, encoding)
    Path("f.fasta").write_text("".join(f">{name}\nAC\n" for name in NAMES))
    Path("f.dat").write_text("".join(f"h {i} {a} 0.5\n" for i in (0, 1) for a in "-ACGU"))
    bmjax.save("bits.npz", oracle.example("no_hidden"))
    Path("out-1.csv").write_text("mine")
    Path("locked.txt").write_text("mine")
    Path("locked.txt").chmod(0o444)


@pytest.fixture
def no_work(monkeypatch):
    for module, name in ((recipe, "learn"), (sample, "draw"), (bmjax, "free_energy")):
        monkeypatch.setattr(module, name, lambda *a, **k: pytest.fail("the work began"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("complete t.csv -o out.csv --draws 1", "out-1.csv exists already: give --overwrite"),
        ("complete t.csv -o locked.txt", "locked.txt is read-only"),
        ("complete t.csv -o new.json", "as .json"),
        ("complete t.csv -o new.csv --probabilities p.parquet", "as .parquet"),
        ("complete t.csv -o new.csv --probabilities p.npy", "cannot be an .npy"),
        ("complete t.csv -o new.csv --save-model m.csv", "end its name in .npz"),
        ("complete t.csv -o new.csv --save-model m.npz.gz", "not gzipped"),
        ("complete t.csv -o new.csv --save-model f.dat", "f.dat is a model's parameter lines"),
        ("complete t.csv -o new.csv --model table.npz --draws 10", "too narrow: drop --model"),
        ("complete t.csv -o new/", "it is a folder"),
        ("export f.dat -o table.npz", "table.npz is a saved model: give --overwrite"),
        ("export f.dat -o locked.txt", "locked.txt is read-only"),
        ("export f.dat -o new.npz", "as .npz"),
        ("export f.dat -o f.dat --overwrite", "would overwrite"),
        ("sample table.npz -n 1 -o x.parquet", "as .parquet"),
        ("sample table.npz -n 1 -o x.csv.bz2", "as .bz2"),
        ("sample table.npz -n 1 -o x.fasta", "not an alignment's model"),
        ("sample table.npz -n 1 -o x.npy", "only numbers"),
        ("sample f.dat -n 1 -o x.sto", "as .sto"),
        ("sample bits.npz -n 2000000 -o x.xlsx", "at most 1,048,576 rows"),
        ("score f.dat f.fasta -o x.fasta", "as .fasta"),
        ("score f.dat f.fasta -o x.npy", "not the text '1E10'"),
        ("score f.dat f.fasta -o x.npy --mutations", "only numbers"),
        ("score table.npz t.csv -o f.dat", "give --overwrite"),
    ],
)
def test_an_output_is_refused_before_any_work(command, files, no_work, line, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    command(*line.split()).assert_refused(cause)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_unwritable_folder_is_refused_before_learning(command, files, no_work, monkeypatch):
    def refuse(**options):  # The superuser, who may be running this, can write to any folder.
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    command("complete", "t.csv", "-o", "new.csv").assert_refused("folder: Permission denied")


def test_what_is_named_or_allowed_by_overwrite_is_replaced(command, files):
    for name in ("table.npz", "locked.txt"):
        assert command("export", "f.dat", "-o", name, "--overwrite").status == 0
    for name in ("again.dat", "again.dat"):
        assert command("export", "f.dat", "-o", name).status == 0
    assert len({Path(name).read_text() for name in ("table.npz", "locked.txt", "again.dat")}) == 1


def test_one_draw_of_a_saved_model_keeps_the_table_s_cells_as_typed(command, files):
    Path("t.csv").write_text(TABLE + "Hull,,1E10\n")
    line = "complete t.csv --model table.npz -o out.csv --draws 1 --overwrite --probabilities"
    assert command(*line.split(), "p.csv").status == 0
    assert all(Path(name).read_text().startswith(TABLE) for name in ("out.csv", "out-1.csv"))


def test_probabilities_keep_names_and_categories_as_text(command, files):
    biases = 9.0 * np.isin(range(9), (0, 4, 6)).astype("f")  # of Ely, =1+1 and 1E10
    encoding = bmjax.load("table.npz").encoding
    models.write(
        "m.npz", recipe.machine_of(encoding, np.zeros((9, 9), "f"), biases), None, encoding
    )
    Path("h.csv").write_text("=town,pet,code\n?,?,?\n")
    for name in ("p.csv", "p.xlsx"):
        line = "complete h.csv --model m.npz -o out.csv --probabilities"
        assert command(*line.split(), name).status == 0
    assert csv_rows("out.csv") == [["=town", "pet", "code"], ["Ely", "=1+1", "1E10"]]
    expected = [["=town", "Ely"], ["pet", "=1+1"], ["code", "1E10"]]
    assert [row[1:3] for row in sheet_rows("p.xlsx")[1:]] == expected
    expected[0][0], expected[1][1] = "'=town", "'=1+1"
    assert [row[1:3] for row in csv_rows("p.csv")[1:]] == expected


def test_sequences_names_stay_text(command, files):
    for name in ("s.csv", "s.xlsx"):
        assert command("score", "f.dat", "f.fasta", "-o", name).status == 0
    assert [row[:3] for row in sheet_rows("s.xlsx")[1:]] == [
        [number, name, -1] for number, name in enumerate(NAMES, 1)
    ]
    escaped = ["1E10", "007", "'=1+1", "'@SUM(A1)", "'-2+3", "'+A1", "plain"]
    assert [row[1:3] for row in csv_rows("s.csv")[1:]] == [[name, "-1"] for name in escaped]
    Path("one.fasta").write_text(">1E10\nAC\n")
    for name in ("s.arff", "s.xlsx"):
        assert command("score", "f.dat", "one.fasta", "-o", name).status == 0
    assert "@attribute name {1E10}\n@attribute energy numeric" in Path("s.arff").read_text()
    assert sheet_rows("s.xlsx")[1][1] == "1E10"


def test_samples_and_mutations_keep_names_and_categories_as_text(command, files):
    for name in ("s.csv", "s.xlsx"):
        assert command("sample", "table.npz", "-n", 60, "-o", name).status == 0
    header, *rows = csv_rows("s.csv")
    assert (header[0], {row[1] for row in rows}) == ("'=town", {"'=1+1", "'-ve", "cat"})
    assert {row[2] for row in sheet_rows("s.xlsx")[1:]} == {"1E10", "2E10", "x"}
    assert command("score", "table.npz", "t.csv", "--mutations", "-o", "m.csv").status == 0
    changes = [row[:4] for row in csv_rows("m.csv")]
    assert ["'=town: Hull to Ely", "'=town", "Hull", "Ely"] in changes
    assert ["pet: =1+1 to -ve", "pet", "'=1+1", "'-ve"] in changes
    assert command("score", "f.dat", "f.fasta", "--mutations", "-o", "m.csv").status == 0
    assert csv_rows("m.csv")[1][:4] == ["A1-", "1", "A", "-"]


def test_a_sweep_s_tables_and_figures_keep_its_values_as_text(tmp_path):
    rows = [
        {"job": "0", "dataset.sheet": sheet, "status": "finished", "kl": -0.5, "failure": None}
        for sheet in ("=1+1", "-0.5")
    ]
    sweeps.write_csv(tmp_path / "results.csv", rows)
    sweep_table.write(tmp_path, rows, ["dataset.sheet"])
    figures.draw_sweep(tmp_path, rows, [], key="dataset.sheet")
    for name in ("results.csv", "table.csv", "figures/kl_by_dataset.sheet.csv"):
        with open(tmp_path / name) as file:
            assert [row["dataset.sheet"] for row in csv.DictReader(file)] == ["'=1+1", "-0.5"]


UNSEEN = "=town,pet,code\nHull,cat,x\nMars,cat,x\nMars,dragon,vast\nEly,,x\n"


def test_a_row_with_an_unseen_value_has_probability_zero_and_is_counted(command, files):
    Path("u.csv").write_text(UNSEEN)
    third, mean = np.log(1 / 3), 2.5 * np.log(1 / 3)
    report = json.loads(command("evaluate", "table.npz", "u.csv", "--json").out)
    assert (report["rows"], report["unseen_rows"]) == (2, 2)
    assert report["log_likelihood"] == pytest.approx(mean, abs=1e-5)
    assert "left out of the mean: 2 rows" in command("evaluate", "table.npz", "u.csv").out
    for name in ("s.csv", "s.npy", "s.xlsx"):
        assert "mean: 2 rows" in command("score", "table.npz", "u.csv", "-o", name).out
    expected = [[3 * third, 0], [-np.inf, 1], [-np.inf, 3], [2 * third, 0]]
    for scores in (np.loadtxt("s.csv", delimiter=",", skiprows=1), np.load("s.npy")):
        np.testing.assert_allclose(scores[:, 2:], expected, atol=1e-5)
        assert scores[1, 1] == np.inf
    assert sheet_rows("s.xlsx")[3] == [3, None, None, 3]
    mutate = "score table.npz u.csv --mutations --row 2 -o m.csv"
    assert "has no energy to change" in command(*mutate.split()).err
    Path("u.csv").write_text("=town,pet,code\nMars,cat,x\n")
    done = command("evaluate", "table.npz", "u.csv")
    assert (done.status, "none has a likelihood" in done.err) == (1, True)


def test_a_run_s_test_likelihood_leaves_out_and_counts_rows_with_unseen_values(command, files):
    Path("u.csv").write_text(UNSEEN)
    keys = "init=table.npz dataset=file dataset.train=t.csv dataset.test=u.csv learning=exact"
    done = command("train", *keys.split(), "learning.steps=0", *runs.QUIET, "hydra.run.dir=run")
    summary = runs.summary(Path("run"))
    assert (summary["test_unseen_rows"], "mean: 2 rows" in done.out) == (2, True)
    assert summary["test_log_likelihood"] == pytest.approx(2.5 * np.log(1 / 3), abs=1e-5)


def test_the_draft_of_a_private_file_is_private(tmp_path):
    (path := tmp_path / "t.csv").touch(0o600)
    with atomic.replacing(path) as draft:
        assert Path(draft.name).stat().st_mode & 0o777 == 0o600


def test_a_model_reads_back_its_samples_despite_their_apostrophes(command, files):
    assert command("sample", "table.npz", "-n", 60, "-o", "s.csv").status == 0
    done = command("evaluate", "table.npz", "s.csv", "--json")
    report = json.loads(done.out)
    assert (done.err, report["rows"], report["unseen_rows"]) == ("", 60, 0)
    assert report["log_likelihood"] == pytest.approx(3 * np.log(1 / 3), abs=1e-5)
