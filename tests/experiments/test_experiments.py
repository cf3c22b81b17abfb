"""The shipped recipes, at sizes that a test can afford."""

import csv
import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import bmjax
import bmjax.conf

import oracle
import runs
from runs import QUIET

RUN = Path("run")
CONF = Path(bmjax.conf.__file__).parent


def figure_table(name):
    with open(RUN / "figures" / f"{name}.csv") as file:
        return list(csv.DictReader(file))


def compose_config(command, *overrides):
    from omegaconf import OmegaConf

    from bmjax.experiments.config import parse_config

    text = command("train", *overrides, "--cfg", "job").out
    return parse_config(OmegaConf.to_container(OmegaConf.create(text), resolve=True))


@pytest.mark.parametrize(
    "choice",
    [
        f"{p.parent.name}={p.stem}"
        for g in ("experiment", "learning")
        for p in sorted(CONF.glob(f"{g}/*"))
    ],
)
def test_every_recipe_is_a_valid_configuration(command, choice):
    from bmjax.experiments.config import build

    estimator = build("estimator", compose_config(command, choice).learning.estimator)
    assert isinstance(estimator, bmjax.estimators.Estimator)


@pytest.mark.parametrize("reach", [0.5, "null"])
def test_the_l1_penalty_fades_past_its_reach(command, reach):
    from bmjax.experiments.run.assembly import assemble

    job = "learning=classic", "learning.rate=1", "learning.l1=0.1", f"learning.l1_reach={reach}"
    optimizer = assemble(compose_config(command, *runs.SMALL[:2], *job)).trainer.learner.optimizer
    params = oracle.example("completion").params
    no_gradient = jax.tree.map(np.zeros_like, params)
    change, _ = optimizer.update(no_gradient, optimizer.init(params), params, steps=1)

    def penalty(w):
        return 0.1 * (abs(w) if reach == "null" else reach * np.log1p(abs(w) / reach))

    for name, block in params.weights.items():
        w = np.float64(block)
        slope = (penalty(w + 1e-6) - penalty(w - 1e-6)) / 2e-6
        np.testing.assert_allclose(change.weights[name], -slope, atol=1e-6)
    assert not any(bias.any() for bias in change.biases.values())


@pytest.mark.slow
def test_every_replica_of_the_small_encoder_finds_four_codes(command):
    assert (
        command("train", "experiment=encoder_424", "replicas=8", *QUIET, "hydra.run.dir=run").status
        == 0
    )
    assert runs.summary(RUN)["success_count"] == 8
    assert runs.metrics(RUN)[0]["success"] < 1
    for path in RUN.glob("replicas/*/model.npz"):
        weights, biases = oracle.dense(bmjax.load(path))
        assert not weights[:4, 4:8].any()
        assert not weights[8:, 8:].any()
        codes = bmjax.datasets.encoder(4) @ weights[:8, 8:] + biases[8:] > 0
        assert len(np.unique(codes, axis=0)) == 4


def test_the_1985_protocol_moves_weights_from_zero_in_steps_of_two_at_temperature_ten(command):
    job = "experiment=encoder_424", "learning=ackley1985", "learning.steps=3"
    assert command("train", *job, *QUIET, "hydra.run.dir=run").status == 0
    moves = oracle.dense(bmjax.load(RUN / "model.npz"))[0] * 10 / 2
    np.testing.assert_allclose(moves, moves.round(), atol=1e-5)
    assert np.abs(moves).max() == pytest.approx(3)


def test_the_shifter_is_tested_on_unseen_rows():
    from bmjax.experiments.components.datasets import shifter

    train, valid, test = (
        {tuple(row[:16]) for row in rows} for rows in shifter(8, 16).splits.values()
    )
    assert not train & test
    assert not valid & (train | test)
    assert len(test) == len(shifter(8, 16).test)  # so no input has two shifts


def test_annealing_beats_a_quench_in_the_schedules_study(command):
    small = "study.units=12", "study.glasses=3", "study.cycles=[100]"
    assert (
        command(
            "train", "experiment=schedules", *small, "tracking=none", "hydra.run.dir=run"
        ).status
        == 0
    )
    shares = {row["schedule"]: float(row["median"]) for row in figure_table("schedules")}
    assert shares["quench"] < shares["geometric"] <= 1


def test_the_equilibrium_study_agrees_with_enumeration(command):
    small = "study.units=4", "study.chains=4000", "study.temperatures=[2,1]"
    assert (
        command(
            "train", "experiment=equilibrium", *small, "tracking=none", "hydra.run.dir=run"
        ).status
        == 0
    )
    for row in figure_table("equilibrium"):
        assert abs(float(row["sampled"]) - float(row["exact"])) < oracle.SIGMAS * float(
            row["standard_error"]
        )


def test_the_study_of_costs_follows_kl_over_time(command):
    others = ["tempered", "contrastive", "mean_field", "exact", "classic", "classic_to_equilibrium"]
    small = (
        *runs.SMALL[:2],
        "replicas=1",
        "study.compared.persistent.steps=300",
        *(f"~study.compared.{n}" for n in others),
    )
    assert (
        command("train", "experiment=costs", *small, "tracking=none", "hydra.run.dir=run").status
        == 0
    )
    first, *_, last = figure_table("estimators")
    assert float(first["seconds"]) < float(last["seconds"])
    assert float(first["median"]) > float(last["median"])


@pytest.mark.slow
def test_the_estimators_study_times_whole_runs_and_sets_failures_apart(command):
    one_case = "~study.datasets.clustered", "~study.architectures.restricted", *runs.SMALL[:2]
    one_case += "~study.compared.tempered", "~study.compared.automatic", "study.shares=[0.01]"
    lengths = "study.compared.persistent.steps=1000", "study.compared.contrastive.steps=100"
    ruin = "study.compared.contrastive.rate=30", "study.compared.contrastive.weight_decay=0"
    job = "experiment=estimators", *one_case, *lengths, *ruin, "replicas=2", "study.clock=cpu"
    done = command("train", *job, "tracking=none", "hydra.run.dir=run")
    assert "Failed runs (2 of 4) are left out" in done.out
    rows = json.loads((RUN / "study.json").read_text())["rows"]
    brief, whole = (row for row in rows if (row["estimator"], row["replica"]) == ("persistent", 0))
    assert (brief["step"], whole["step"]) == (10, 1000)
    assert whole["learning_seconds"] == whole["cpu_seconds"]
    baseline, truth = whole["independent_log_likelihood"], whole["true_log_likelihood"]
    assert max(baseline, brief["test_log_likelihood"]) < whole["test_log_likelihood"] < truth + 0.01
    point, line = figure_table("estimators")[-1], figure_table("table")[-1]
    assert point["median"] == line["test_log_likelihood_median"]
    refusal = command("train", "experiment=estimators", "dataset=parity", "tracking=none")
    refusal.assert_refused("study.datasets.easy has no test rows")


def test_the_study_s_clock_leaves_out_compiling():
    from bmjax.experiments.studies.comparison import _timed

    calls, double = [], jax.jit(lambda x: 2 * x)
    for expected_calls in (2, 3):  # Only the first has to compile, and is made again.
        _timed(lambda: calls.append(double(1)))
        assert len(calls) == expected_calls


@pytest.mark.slow
def test_the_density_recipe_chooses_on_held_out_rows_and_keeps_what_the_user_set(command):
    np.save("rows.npy", np.eye(3)[np.random.default_rng(0).integers(0, 3, 200)])
    np.save("test.npy", [[1, 1, 1], [0, 1, 0]])
    job = "experiment=density", "dataset=file", "dataset.train=rows.npy", "dataset.test=test.npy"
    small = (
        "architecture.hidden=1",
        "learning.steps=400",
        "search.trials=2",
        "learning.estimator.chains=32",
    )
    assert command("train", *job, *small, *QUIET, "hydra.run.dir=run").status == 0
    trials = json.loads((RUN / "search.json").read_text())["trials"]
    best, summary = max(trials, key=lambda trial: trial["valid_log_likelihood"]), runs.summary(RUN)
    assert len(trials) == 2
    assert summary["chosen"] == best["choice"] | {"learning.steps": 400}
    assert "architecture.hidden" not in summary["chosen"]
    assert bmjax.load(RUN / "model.npz").layout.groups[0].codes == (3,)
    assert -30 < summary["test_log_likelihood"] < summary["valid_log_likelihood"]


def test_a_run_with_categories_stops_early_at_its_best_machine(command):
    rows = np.hstack([np.eye(3)[[0, 0, 1]], [[1], [1], [0]]])
    np.save("rows.npy", rows)
    np.save("valid.npy", rows[:, [2, 1, 0, 3]])
    job = (
        "dataset=file",
        "dataset.train=rows.npy",
        "dataset.valid=valid.npy",
        "dataset.categories=[3,1]",
    )
    learning = (
        "architecture.hidden=0",
        "learning=pseudolikelihood",
        "learning.patience=2",
        "tracking.every=100",
    )
    assert command("train", *job, *learning, *QUIET, "hydra.run.dir=run").status == 0
    scores = [line["valid_log_likelihood"] for line in runs.metrics(RUN)[1:]]
    assert (runs.summary(RUN)["status"], len(scores)) == ("stopped_early", 3)
    assert scores[-1] == scores[0] > scores[1]
    assert runs.summary(RUN)["best_step"] == 100
    (RUN / "model.npz").unlink()  # Only the curves are then drawn.
    assert command("figures", RUN).status == 0
    curves = pd.read_csv(RUN / "figures" / "learning.csv")
    assert curves.query("metric == 'valid_log_likelihood'")["median"].tolist()[1:] == scores[:-1]


def test_training_warns_when_its_chains_stick(command):
    np.save("rows.npy", np.repeat([[0] * 12, [1] * 12], 2, axis=0))
    job = "dataset=file", "dataset.train=rows.npy", "architecture.hidden=0", "learning.steps=300"
    done = command("train", *job, "learning=persistent", *QUIET[:2], "hydra.run.dir=run")
    assert done.err.count("stopped mixing") == 1
    assert "try learning=automatic" in done.err


def test_a_study_s_rows_outlast_a_failure_to_draw_them(command, monkeypatch):
    def draw_run(folder, summary):
        raise OSError("the disk is full")

    monkeypatch.setattr("bmjax.experiments.figures.draw_run", draw_run)
    Path("slow.py").write_text("def study(config):\n    return [{'answer': 42}]\n")
    done = command("train", "study={_target_:slow.study}", "tracking=none", "hydra.run.dir=run")
    done.assert_refused("the disk is full")
    assert json.loads((RUN / "study.json").read_text())["rows"] == [{"answer": 42}]
