"""A run's snapshots, and what is measured and drawn from them."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bmjax

import oracle
import runs
from runs import QUIET, SMALL

RUN = Path("run")


def snapshots(folder):
    return {int(path.stem): bmjax.load(path) for path in folder.glob("snapshots/*")}


def weights(folder):
    return {k: bmjax.to_dense(machine)[0].tolist() for k, machine in snapshots(folder).items()}


def test_snapshots_are_models_that_a_resumed_run_keeps(command, monkeypatch):
    job = "train", *SMALL, *QUIET, "tracking.snapshots=5", "checkpoint_seconds=1e-9"
    assert command(*job, "hydra.run.dir=calm").status == 0
    expected = weights(Path("calm"))
    assert sorted(expected) == [1, 3, 9, 27, 80]
    assert expected[80] == bmjax.to_dense(bmjax.load("calm/model.npz"))[0].tolist()

    def save(folder, progress, save=bmjax.experiments.run.checkpoints.save):
        if progress.step == 27:
            raise OSError("the disk is full")
        save(folder, progress)

    with monkeypatch.context() as patch:
        patch.setattr("bmjax.experiments.run.checkpoints.save", save)
        assert command(*job, "hydra.run.dir=run").status == 1
    first_written = (RUN / "snapshots" / "9.npz").stat().st_mtime_ns
    shutil.copy(RUN / "snapshots" / "1.npz", RUN / "snapshots" / "50.npz")
    (RUN / "figures").mkdir()
    for name in ("course.json", "figures/course.png"):
        (RUN / name).write_text("the course of the first steps alone")
    assert "--course" in command("resume", RUN).out
    assert not list(RUN.rglob("course.*"))
    assert weights(RUN) == expected
    assert (RUN / "snapshots" / "9.npz").stat().st_mtime_ns == first_written


def test_a_snapshot_past_the_end_is_refused_before_anything_is_learned(command):
    job = "train", *SMALL, *QUIET, "tracking.snapshots=[5,90]"
    command(*job, "-m", "seed=0,1", "hydra.sweep.dir=sweep").assert_refused("ends at 80")
    assert not Path("sweep").exists()


def test_the_course_needs_snapshots_and_by_default_asks_for_twenty(command):
    assert command("train", *SMALL, *QUIET, "hydra.run.dir=plain").status == 0
    command("figures", "plain", "--course").assert_refused("has no snapshots")
    command("figures", "nowhere", "--course").assert_refused("is not a run folder")
    assert command("train", *SMALL, *QUIET, "tracking.course=true", "hydra.run.dir=run").status == 0
    steps = json.loads((RUN / "course.json").read_text())["steps"]
    assert len(steps) == 20
    assert steps == sorted(snapshots(RUN))


@pytest.mark.slow
def test_a_job_whose_data_is_gone_does_not_keep_the_others_from_being_measured(command):
    for name in ("gone.npy", "kept.npy"):
        np.save(name, bmjax.datasets.bars_and_stripes(2))
    data = "dataset=file", "dataset.train=gone.npy,kept.npy", "learning=persistent"
    job = *data, *SMALL[1:], *QUIET, "tracking.snapshots=2", "hydra.sweep.dir=sweep"
    assert command("train", "-m", *job).status == 0
    Path("gone.npy").unlink()
    command("figures", "sweep", "--course").assert_refused("gone.npy")
    assert len(list(Path("sweep").glob("*/course.json"))) == 1


@pytest.mark.slow
def test_the_course_and_the_samples_are_measured_logged_and_redrawn(command):
    source = bmjax.datasets.NoisyCopies(bmjax.datasets.bars_and_stripes(2))
    splits = {name: source.rows(60, seed) for seed, name in enumerate(("train", "valid"))}
    for name, rows in splits.items():
        np.save(f"{name}.npy", rows)
    data = (
        "dataset=file",
        "dataset.train=train.npy",
        "dataset.valid=valid.npy",
        "learning=persistent",
    )
    job = *data, *SMALL[1:], "tracking.snapshots=[0,10,80]", "tracking.course=true"
    assert "copying" in command("train", *job, "hydra.run.dir=run").out
    course, summary = json.loads((RUN / "course.json").read_text()), runs.summary(RUN)
    for name, rows in splits.items():
        exact = [oracle.log_likelihoods(snapshots(RUN)[k], rows).mean() for k in (0, 10, 80)]
        assert course[f"{name}_log_likelihood"] == pytest.approx(exact, abs=1e-4)
    assert summary["independent_log_likelihood"] == pytest.approx(-4 * np.log(2), abs=0.1)
    errors = bmjax.analysis.moment_errors(splits["valid"], splits["train"])
    assert summary["held_out_mean_error"] == pytest.approx(errors.means)
    model_means = bmjax.exact.marginals(snapshots(RUN)[80])[:4]
    mean_error = np.sqrt(np.mean((model_means - splits["train"].mean(axis=0)) ** 2))
    assert abs(summary["sample_mean_error"] - mean_error) < oracle.SIGMAS * 0.5 / np.sqrt(1000)

    (log,) = RUN.glob("wandb/offline-*/*.wandb")
    lines = [line for line in runs.wandb_history(log) if "course/step" in line]
    assert [line["course/log10_step"] for line in lines] == pytest.approx(np.log10([10, 80]))
    assert [line["course/mixing_time"] for line in lines] == course["mixing_time"][1:]

    files = [RUN / "figures" / f"{name}.csv" for name in ("course", "components", "neighbours")]
    drawn = [path.read_text() for path in files]
    shutil.rmtree(RUN / "figures")
    np.save("train.npy", 1 - splits["train"])
    command("figures", RUN, "--course").assert_refused("the data has changed")
    Path("train.npy").unlink()
    assert command("figures", RUN).status == 0
    assert [path.read_text() for path in files] == drawn
    (RUN / "course.json").write_text("{}")
    command("figures", RUN).assert_refused("course.json is damaged")
    for name in ("course.json", "model.npz", "summary.json"):  # as in a run that was stopped
        (RUN / name).unlink()
    assert command("figures", RUN).status == 0
    largest = pd.read_csv(files[0]).query("quantity == 'singular_value_1'")["value"]
    assert largest.tolist() == pytest.approx([values[0] for values in course["singular_values"]])

    np.save("train.npy", splits["train"])
    Path("elsewhere").mkdir()
    with chdir("elsewhere"):
        assert command("figures", "../run", "--course").status == 0
    assert files[0].read_text() == drawn[0]
