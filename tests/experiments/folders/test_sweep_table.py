"""A sweep's table and figures, from folders that hold no more than they need."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from bmjax.experiments.figures import draw_sweep
from bmjax.experiments.folders import sweep_table, sweeps

SWEEP = Path("sweep")
# The test log-likelihoods by method and seed. None is a job that ended in an error.
RESULTS = {"persistent": [-400, -11037, -402, -410], "contrastive": [-9000, None, -600, -700]}


@pytest.fixture
def sweep(command):
    config = command("train", "--cfg", "job", "--resolve").out
    SWEEP.mkdir()
    (SWEEP / "multirun.yaml").touch()
    jobs = ((name, *result) for name, results in RESULTS.items() for result in enumerate(results))
    for number, (method, seed, value) in enumerate(jobs):
        (folder := SWEEP / str(number)).mkdir()
        sweeps.record_job(folder, [f"learning={method}", f"seed={seed}"])
        if value is None:
            sweeps.record_failure(folder, ValueError("no such file"))
            continue
        (folder / "config.yaml").write_text(config)
        lines = [{"step": 0, "valid_log_likelihood": -490.0}]
        lines.append({"step": 9, "valid_log_likelihood": float(value)})
        (folder / "metrics.jsonl").write_text("".join(f"{json.dumps(x)}\n" for x in lines))
        summary = {"status": "finished", "independent_log_likelihood": -490}
        (folder / "summary.json").write_text(json.dumps(summary | {"test_log_likelihood": value}))
    return sweeps.collect(SWEEP)


def test_failed_runs_are_counted_and_left_out_of_one_statistic(sweep, monkeypatch):
    ranges, save = [], Figure.savefig

    def savefig(drawing, *arguments, **options):
        ranges.append(drawing.axes[0].get_ylim())
        save(drawing, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", savefig)
    printed = "\n".join(sweep_table.write(SWEEP, *sweep))
    draw_sweep(SWEEP, *sweep)
    assert "| PCD | 4 | 1 | -402.00 [-406.00, -401.00] | | CD | 4 | 4 | n/a |" in " ".join(
        printed.split()
    )
    assert "(5 of 8) are left out: 4 ended worse than independent units, 1 ended in an" in printed
    assert (
        r"PCD & $4$ & $1$ & $-402.00\;{\scriptstyle[-406.00,\,-401.00]}$"
        in (SWEEP / "table.tex").read_text()
    )
    assert pd.read_csv(SWEEP / "results.csv")["failure"].count() == 5
    table = pd.read_csv(SWEEP / "table.csv")
    points = pd.read_csv(SWEEP / "figures" / "test_log_likelihood_by_learning.csv")
    curve = pd.read_csv(SWEEP / "figures" / "learning.csv")
    assert points["failed"].tolist() == table["failed"].tolist() == [1, 4]
    for name, value in {"median": -402, "q25": -406, "q75": -401}.items():
        assert table[f"test_log_likelihood_{name}"][0] == points[name][0] == curve[name][1] == value
    assert table["test_log_likelihood_mean"][0] == -404
    assert -500 < np.min(ranges) < np.max(ranges) < -390


@pytest.mark.parametrize(
    ("final", "cause"),
    [
        ({"status": "stopped_early", "kl": 8.9}, None),
        ({"status": "finished", "kl": 9.5}, "worse_than_start"),
        ({"status": "diverged", "kl": 1.0}, "diverged"),
        ({"status": "worse_than_independent"}, "worse_than_independent"),
    ],
)
def test_without_held_out_rows_a_run_is_judged_by_its_start(final, cause):
    assert sweeps.failure(final, {"step": 0, "kl": 8.0}) == cause


@given(st.lists(st.floats(-1e3, 0), min_size=1, max_size=5), st.floats(-1e9, 0))
def test_a_failed_run_moves_no_statistic_but_the_success_rate(values, ruined):
    rows = [{"failure": None, "kl": value, "success": 1.0} for value in values]
    rows.append({"failure": "diverged", "kl": ruined, "success": 1.0})
    assert sweeps.quartiles(sweeps.pooled_values(rows, "kl")) == sweeps.quartiles(values)
    rate = sweeps.quartiles(sweeps.pooled_values(rows, "success"), "success")["median"]
    assert rate == pytest.approx(len(values) / len(rows))
