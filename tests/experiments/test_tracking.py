"""What reaches W&B. The runs are offline, or mocks."""

import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from matplotlib.image import imread

from bmjax.experiments import figures
from bmjax.experiments.run import tracking

import runs
from runs import SMALL

RUN = Path("run")
IDLE = "study={_target_:idle.study}", "tracking.figures=false", "hydra.run.dir=run"
FIGURES_THAT_SHOW_ROWS = {
    "data",
    "completions",
    "samples",
    "filters",
    "components",
    "weights",
    "hinton",
    "new",
}


@pytest.fixture
def wandb(command, monkeypatch):
    """A stand-in for a user who is logged in."""
    Path("idle.py").write_text("def study(config):\n    return []\n")
    fake = mock.MagicMock()
    fake.init.return_value.configure_mock(
        offline=False, step=0, url="https://wandb.invalid/me/bmjax/runs/1", dir="files", summary={}
    )
    monkeypatch.setattr(tracking, "_wandb", lambda: fake)
    return fake


def write_table():
    """Write a table, and return the words in its cells."""
    random = np.random.default_rng(0)
    values = (
        ["Zennor", "Quethiock"],
        ["axolotl", "quokka"],
        ["618733.25", "729417.75"],
        ["flourishing", "convalescent"],
    )
    columns = [random.permutation(pair * 15) for pair in values]
    lines = [f"patient{k}x," + ",".join(row) for k, row in enumerate(zip(*columns, strict=True))]
    Path("t.csv").write_text("\n".join(["name,town,pet,salary,health", *lines]))
    return {cell for line in lines for cell in line.split(",")}


def test_an_offline_run_of_a_table_holds_none_of_its_rows(command):
    cells = write_table()
    table = "dataset=file", "dataset.train=t.csv", *SMALL[1:]
    assert command("train", *table, "hydra.run.dir=run").status == 0
    (log,) = RUN.glob("wandb/offline-*/*.wandb")
    records = [record.SerializeToString() for record in runs.wandb_records(log)]
    files = [path.read_bytes() for path in log.parent.rglob("*") if path.is_file()]
    assert any(b"completion_accuracy" in record for record in records)
    assert not [cell for cell in cells if any(cell.encode() in raw for raw in records + files)]

    local = {path.stem: imread(path) for path in RUN.glob("figures/*.png")}
    uploaded = [imread(path) for path in log.parent.glob("files/media/**/*.*")]
    names = [n for image in uploaded for n in local if np.array_equal(local[n], image)]
    assert {"data", "completions", "weights", "hinton"} <= set(local)
    assert (sorted(names), len(uploaded)) == (["cooccurrences", "energy", "learning"], 3)


@pytest.mark.parametrize(
    ("keys", "rows_are_sent"),
    [
        ("dataset=file dataset.train=t.csv", False),
        ("dataset=mat dataset.train=t.mat dataset.unit_axis=0", False),
        ("dataset._target_=my.dataset", False),
        ("dataset=digits init=private.npz", False),
        ("dataset=file dataset.train=t.csv tracking.upload_rows=true", True),
        ("dataset=digits", True),
    ],
)
def test_figures_of_rows_are_sent_only_if_public_or_asked_for(
    command, wandb, monkeypatch, keys, rows_are_sent
):
    def draw_run(folder, summary):
        (folder.path / "figures").mkdir()
        for name in (*FIGURES_THAT_SHOW_ROWS, "learning", "contacts"):
            (folder.path / "figures" / f"{name}.png").touch()

    monkeypatch.setattr(figures, "draw_run", draw_run)
    Path("private.npz").touch()
    assert command("train", *keys.split(), *IDLE, "tracking.figures=true").status == 0
    sent = {name.removeprefix("figures/") for name in wandb.init().summary if "/" in name}
    assert sent == {"learning", "contacts", *(FIGURES_THAT_SHOW_ROWS if rows_are_sent else ())}


def test_an_online_run_says_where_it_logs_and_saves_no_git_diff(command, wandb):
    assert "online to W&B, at https://wandb.invalid/me/bmjax/runs/1" in command("train", *IDLE).err
    assert wandb.init.call_args.kwargs["mode"] == "online"
    assert wandb.Settings.call_args.kwargs["save_code"] is False


def test_a_sweep_under_an_agent_is_refused_and_one_run_takes_its_id(command, wandb, monkeypatch):
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep1")
    monkeypatch.setenv("WANDB_RUN_ID", "trial1")
    command("train", "-m", "seed=0,1", "hydra.sweep.dir=sweep").assert_refused("W&B agent")
    assert not Path("sweep").exists()
    assert command("train", *IDLE).status == 0
    assert json.loads((RUN / "provenance.json").read_text())["id"] == "trial1"
