import gzip
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import bmjax
from bmjax.experiments import figures
from bmjax.experiments.run import checkpoints
from bmjax.kernels.native import library
from bmjax.learning import final_checks, settings

import magnets
import oracle
import runs
from runs import QUIET, SMALL

RUN = Path("run")


def test_a_run_writes_its_folder_and_logs_to_wandb_offline(command, monkeypatch, tmp_path):
    for name in ("WANDB_MODE", "WANDB_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "no credentials"))
    done = command("train", *SMALL, "hydra.run.dir=run")
    assert done.status == 0
    assert "wandb sync" in done.err
    lines, rows = runs.metrics(RUN), bmjax.datasets.bars_and_stripes(2)
    assert [line["step"] for line in lines] == list(range(0, 81, 2))
    likelihood = oracle.log_likelihoods(bmjax.load(RUN / "model.npz"), rows).mean()
    assert lines[-1]["kl"] == pytest.approx(-np.log(len(rows)) - likelihood, abs=1e-4)
    assert lines[-1]["kl"] < lines[0]["kl"] / 2
    (log,) = RUN.glob("wandb/offline-*/*.wandb")
    for name in ("kl", "cooccurrence_gap"):
        assert [row[name] for row in runs.wandb_history(log)] == [line[name] for line in lines]
    summary, gap = runs.summary(RUN), oracle.moment_errors(bmjax.load(RUN / "model.npz"), rows)
    assert summary["cooccurrence_gap_method"] == "exact"
    expected = np.sqrt(np.mean(gap[np.triu_indices(6)] ** 2))
    assert summary["cooccurrence_gap"] == pytest.approx(expected, abs=1e-5)
    assert summary["completion_ceiling"] == 8 / 12  # a blank or a full top row leaves two choices
    assert all(word in done.out for word in ("bars and stripes", "21 weights", "kl: ", "gap: "))
    provenance = runs.summary(RUN)["provenance"]
    assert {"versions", "git_commit", "device", "data_sha256"} <= set(provenance)

    drawn = {path.name: path.read_bytes() for path in RUN.glob("figures/*")}
    names = "learning cooccurrences weights hinton energy completions samples filters data"
    assert set(drawn) == {f"{n}.{kind}" for n in names.split() for kind in ("pdf", "png", "csv")}
    assert b"/FontFile2" in drawn["learning.pdf"]
    for name in drawn:
        (RUN / "figures" / name).unlink()
    assert command("figures", RUN.rename("moved")).status == 0
    assert {path.name: path.read_bytes() for path in Path("moved").glob("figures/*")} == drawn


def test_own_files_with_odd_names_and_holes_give_an_exact_test_likelihood(command):
    rows, name = bmjax.datasets.bars_and_stripes(2), "données, v=2 (~a).csv.gz"
    Path(name).write_bytes(gzip.compress(b"a;b;c;d\n0;0;1;1\n0;1;?;1\n1;1;1;1\n"))
    np.save("test.npy", rows)
    files = (
        "dataset=file",
        f"dataset.train={name}",
        "dataset.valid=test.npy",
        "dataset.test=test.npy",
    )
    assert command("train", *files, *SMALL[1:], *QUIET, "hydra.run.dir=run").status == 0
    summary, machine = runs.summary(RUN), bmjax.load(RUN / "model.npz")
    assert summary["test_log_likelihood_method"] == "exact"
    expected = oracle.log_likelihoods(machine, rows).mean()
    assert summary["test_log_likelihood"] == pytest.approx(expected, abs=1e-4)


def test_the_classic_procedure_lowers_the_divergence(command):
    classic = "learning=classic", "schedule=table", "learning.steps=200"
    assert command("train", *SMALL[:2], *classic, *QUIET, "hydra.run.dir=run").status == 0
    lines = runs.metrics(RUN)
    assert lines[-1]["kl"] < 0.8 * lines[0]["kl"]


@pytest.mark.slow
def test_parity_is_learned(command):
    parity = "dataset=parity", "architecture=input_output", "learning.steps=4000"
    assert command("train", *parity, *QUIET, "hydra.run.dir=run").status == 0
    likelihoods = oracle.log_likelihoods(bmjax.load(RUN / "model.npz"), bmjax.datasets.parity())
    assert np.exp(likelihoods).min() > 0.5


@pytest.mark.slow
def test_unseen_digits_are_completed_better_than_by_the_most_common_values(command):
    short = "learning.steps=500", "architecture.hidden=8", "evaluation.effort=0.05"
    quiet = "tracking=none", "learning.watch_mixing=false"
    done = command("train", "experiment=digits", *short, *quiet, "hydra.run.dir=run")
    summary = runs.summary(RUN)
    assert summary["completion_split"] == "test"
    assert summary["completion_accuracy"] > summary["completion_baseline"] + 0.02
    assert "too large to enumerate" in done.err
    assert summary["test_log_likelihood_method"] == summary["kl_method"] == "estimate"
    estimated = [line["kl"] for line in runs.metrics(RUN) if "kl" in line]
    assert len(estimated) == 11
    assert estimated[-1] < estimated[0] - 3


def test_a_diverging_run_says_so_and_keeps_the_last_good_machine(command):
    done = command("train", *SMALL, "learning.rate=1e38", *QUIET, "hydra.run.dir=run")
    assert done.status == 1
    assert "learning diverged" in done.err
    assert runs.summary(RUN)["status"] == "diverged"
    assert np.isfinite(oracle.dense(bmjax.load(RUN / "model.npz"))[0]).all()


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("learning.stepz=5", "unknown config key 'learning.stepz'"),
        ("+typo=1", "unknown config key 'typo'"),
        ("+architecture.hiden=1", "did you mean 'hidden'"),
        ("architecture=wide", "architecture/wide"),
        ("architecture.hidden=-1", "architecture.hidden"),
        ("architecture.hidden=1000000", "the limit is"),
        ("architecture=input_output", "dataset.inputs"),
        ("learning.optimizer=adom", "learning.optimizer"),
        ("learning.estimator.temperature=-1", "cannot be negative"),
        ("learning.estimator.order=up", "order must be"),
        ("schedule.stop=-1", "schedule.stop"),
        ("learning.optimizer=lbfgs", "the automatic estimator gives only its gradient"),
        ("init=absent", "there is no model at"),
        ("dataset=file dataset.train=good.csv dataset.shape=[2,2]", "must have 4 columns"),
        ("+search=3", "'search'"),
        ("dataset._target_=3", "dataset._target_"),
        ("tracking.project=team/proj", "'tracking.project'"),
        ("-m", "hydra.sweep.dir"),
        ("seed=1,2", "add -m"),
        ("seed", "KEY=VALUE"),
        ("dataset=file", "'dataset.train' needs a value"),
        ("dataset=file dataset.train=absent.csv", "absent.csv: No such file"),
        ("dataset=file dataset.train=bad.csv", "row 2, column 1"),
        ("dataset=file dataset.train=good.csv dataset.test=wide.csv", "3 columns"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_the_folder_free(command, overrides, cause):
    for name, text in {"bad": "0,1\n7,1\n", "good": "0,1\n", "wide": "0,1,1\n"}.items():
        Path(f"{name}.csv").write_text(text)
    command("train", *overrides.split(), "hydra.run.dir=run").assert_refused(cause)
    assert {path.name for path in RUN.glob("*")} <= {".lock"}


@pytest.mark.parametrize(
    ("decay", "rates"), [("linear", [1, 2 / 3, 1 / 3]), ("cosine", [1, 0.75, 0.25])]
)
def test_the_rate_decays_and_shrinks_the_weights(command, decay, rates):
    keys = f"learning=exact learning.optimizer=sgd learning.rate=0.5 learning.decay={decay}"
    keys += " learning.centre=false learning.start=built learning.weight_decay=0.1"
    for steps in (0, 3):
        command(
            "train",
            *SMALL,
            *QUIET,
            *keys.split(),
            f"learning.steps={steps}",
            f"hydra.run.dir={steps}",
        )
    weights, biases = oracle.dense(bmjax.load("0/model.npz"))
    rows = bmjax.datasets.bars_and_stripes(2)
    for rate in rates:
        gap = oracle.moment_errors(bmjax.from_dense(weights, biases), rows)
        weights = weights + 0.5 * rate * (gap * (1 - np.eye(6)) - 0.1 * weights)
        biases = biases + 0.5 * rate * np.diag(gap)
    np.testing.assert_allclose(oracle.dense(bmjax.load("3/model.npz"))[0], weights, atol=1e-4)


def test_a_file_of_the_user_s_in_the_run_folder_is_not_replaced(command):
    RUN.mkdir()
    (RUN / "provenance.json").write_text("mine")
    command("train", "hydra.run.dir=run").assert_refused("already holds provenance.json")
    assert (RUN / "provenance.json").read_text() == "mine"


@pytest.mark.parametrize("kind", ["categories", "codes"])
def test_a_one_hot_cell_is_right_only_as_a_whole(command, monkeypatch, kind):
    monkeypatch.setattr(figures, "draw_run", lambda folder, summary: None)
    random = np.random.default_rng(0)
    np.save("noise", np.hstack([np.eye(k)[random.integers(k, size=500)] for k in (3, 10)]))
    keys = "dataset=file dataset.train=noise.npy learning=pseudolikelihood learning.steps=0"
    keys += " architecture=semi_restricted architecture.hidden=0 tracking=none hydra.run.dir=run"
    keys += " architecture.codes=true" if kind == "codes" else " dataset.categories=[3,10]"
    assert command("train", *keys.split()).status == 0
    summary, error = runs.summary(RUN), np.sqrt(0.1 * 0.9 / 500)
    assert summary["completion_baseline"] == pytest.approx(0.1, abs=4 * error)
    with np.load(RUN / "measurements.npz") as measurements:
        assert (measurements["given"][:, :3] >= 0).all()
        assert (measurements["given"][:, 3:] < 0).all()
        right = (measurements["answer"] == measurements["truth"])[:, 3:].all(axis=1)
    assert summary["completion_accuracy"] == right.mean() < 0.1 + 4 * error


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ((), ("from_environment", "team")),
        (("tracking.project=bmjax", "tracking.entity=me"), ("bmjax", "me")),
    ],
)
def test_wandb_s_variables_stand_in_for_keys_that_are_not_set(command, monkeypatch, keys, names):
    monkeypatch.setenv("WANDB_PROJECT", "from_environment")
    monkeypatch.setenv("WANDB_ENTITY", "team")
    Path("idle.py").write_text("def study(config):\n    return []\n")
    study = "study={_target_:idle.study}", "tracking.figures=false"
    assert command("train", *study, *keys, "hydra.run.dir=run").status == 0
    run = runs.wandb_run(*RUN.glob("wandb/offline-*/*.wandb"))
    assert (run.project, run.entity) == names


def test_a_run_goes_on_from_a_model_with_its_data_and_its_columns(command):
    Path("pets.csv").write_text("pet,town\n" + "cat,York\ndog,Hull\ncat,Hull\nrat,Ely\n" * 5)
    Path("more.csv").write_text("town,pet\n" + "Ely,rat\nHull,dog\n" * 5)
    exact = "learning=exact", *QUIET
    first = "dataset=file dataset.train=pets.csv architecture.hidden=0 learning.optimizer=lbfgs"
    assert (
        command("train", *first.split(), *exact, "learning.steps=30", "hydra.run.dir=a").status == 0
    )
    assert runs.summary(Path("a"))["kl"] < 1e-3
    hot = "learning.estimator.temperature=2", "learning.steps=0"
    assert command("train", "init=a", *exact, *hot, "hydra.run.dir=b").status == 0
    assert runs.model_bytes(Path("b")) == runs.model_bytes(Path("a"))
    assert runs.metrics(Path("b"))[0]["kl"] == runs.summary(Path("a"))["kl"]
    other = "init=a/model.npz", "dataset=file", "dataset.train=more.csv"
    assert command("train", *other, *exact, *hot, "hydra.run.dir=c").status == 0
    assert runs.metrics(Path("c"))[0]["kl"] == pytest.approx(np.log(2), abs=0.01)
    assert (
        command("train", "init=a", "dataset.train=more.csv", *exact, *hot, "hydra.run.dir=d").status
        == 0
    )
    assert runs.metrics(Path("d"))[0]["kl"] == runs.metrics(Path("c"))[0]["kl"]
    Path("copy.npz").write_bytes(Path("a/model.npz").read_bytes())
    command("train", "init=copy.npz").assert_refused("give dataset=file")
    command("train", "init=a", "architecture.hidden=3").assert_refused("init gives the machine")
    command("train", "init=a", "dataset=parity").assert_refused("learned from a table")


@pytest.mark.parametrize("learning", ["persistent", "contrastive"])
def test_an_averaged_gap_is_the_exact_one_within_its_stated_noise(command, monkeypatch, learning):
    monkeypatch.setattr(final_checks, "MAX_EXACT_TERMS", 0)
    assert command("train", *SMALL, *QUIET, f"learning={learning}", "hydra.run.dir=run").status == 0
    gap = oracle.moment_errors(bmjax.load(RUN / "model.npz"), bmjax.datasets.bars_and_stripes(2))
    summary, expected = runs.summary(RUN), np.sqrt(np.mean(gap[np.triu_indices(6)] ** 2))
    assert summary["cooccurrence_gap_method"] == "estimate"
    assert 0.001 < summary["cooccurrence_gap_noise"] < 0.015
    assert abs(summary["cooccurrence_gap"] - expected) < 3 * summary["cooccurrence_gap_noise"]


def test_a_table_s_numbers_as_gaussian_units_from_training_to_samples(command):
    random = np.random.default_rng(0)
    kinds, x = random.integers(2, size=300), random.normal(size=300)
    frame = pd.DataFrame({"x": 1e4 + 10 * (x + 3 * kinds), "kind": np.array(["a", "b"])[kinds]})
    frame.assign(y=x / 100 + random.normal(0, 0.002, 300)).round(4).to_csv("t.csv", index=False)
    keys = "dataset=file dataset.train=t.csv dataset.test=t.csv dataset.numbers=gaussian"
    keys += " architecture.hidden=0 learning=exact learning.steps=1500 tracking=none"
    keys += " tracking.figures=false"
    assert command("train", *keys.split(), "hydra.run.dir=run").status == 0
    best = -np.log(2) - np.log(2 * np.pi * np.e * 10 * 0.002)
    assert runs.summary(RUN)["test_log_likelihood"] == pytest.approx(best, abs=5 / 300**0.5)
    assert runs.summary(RUN)["train_log_likelihood"] == pytest.approx(
        runs.summary(RUN)["test_log_likelihood"], abs=1e-3
    )
    assert (
        f"{runs.summary(RUN)['test_log_likelihood']:.3f}"[:-1]
        in command("evaluate", "run/model.npz", "t.csv").out
    )
    assert (
        command("sample", "run/model.npz", "-n", "500", "--fix", "kind=b", "-o", "s.csv").status
        == 0
    )
    drawn = pd.read_csv("s.csv")
    assert np.std(
        (drawn["x"] - 1e4) / 10 - 3 * (drawn["kind"] == "b") - 100 * drawn["y"]
    ) == pytest.approx(0.2, abs=0.05)
    Path("holes.csv").write_text("y,x,kind\n0.01,,b\n0,10000,\n")
    assert command("complete", "holes.csv", "--model", "run/model.npz", "-o", "f.csv").status == 0
    filled, machine = pd.read_csv("f.csv"), bmjax.load("run/model.npz")
    assert (filled["x"][0], filled["kind"][1]) == (pytest.approx(10040, abs=1), "a")
    pd.testing.assert_frame_equal(bmjax.decode(machine, bmjax.encode(machine, drawn)), drawn)


def test_a_run_from_a_gaussian_model_follows_rows_that_have_moved(command):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2))).round(3).add_prefix("x")
    rows.to_csv("near.csv", index=False)
    (rows + 86_400).round(3).to_csv("far.csv", index=False)
    job = "train", "dataset=file", "dataset.numbers=gaussian", "learning.steps=20", *runs.QUIET
    first = command(*job, "dataset.train=near.csv", "architecture.hidden=0", "hydra.run.dir=near")
    second = command(*job, "dataset.train=far.csv", "init=near/model.npz", "hydra.run.dir=far")
    assert (first.status, second.status) == (0, 0), first.err + second.err
    near, far = (runs.summary(Path(name))["train_log_likelihood"] for name in ("near", "far"))
    # Twenty more steps can gain no more than the five parameters' worth, 5 / 2 nats in all.
    assert far == pytest.approx(near, abs=2 * 2.5 / len(rows))


@pytest.mark.slow
@pytest.mark.parametrize("bits", [4, 60], ids=["easy", "clustered"])
def test_fit_and_the_command_learn_the_same_machine_and_a_run_resumes_to_it(
    command, monkeypatch, bits
):
    rows = magnets.noisy_copies([0.7, 0.3], bits, 400)[0]
    np.save("rows.npy", rows)
    job = "train", "dataset=file", "dataset.train=rows.npy", "architecture=restricted"
    job += "architecture.hidden=3", "learning.steps=120", "checkpoint_seconds=1e-6", *QUIET
    done = command(*job, "hydra.run.dir=run")
    assert (done.status, "natural gradient" in done.out) == (0, bits == 60)
    machine_key, key = jax.random.split(jax.random.fold_in(jax.random.key(0), 0))
    start = bmjax.architectures.restricted(machine_key, bits, 3)
    by_fit, by_command = bmjax.fit(key, start, rows, steps=120).machine, bmjax.load("run/model.npz")
    for leaves in zip(*map(jax.tree.leaves, (by_fit, by_command)), strict=True):
        np.testing.assert_allclose(*leaves, atol=1e-6)

    save = checkpoints.save

    def save_and_stop(folder, progress):
        save(folder, progress)
        if progress.step > 40:
            raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(checkpoints, "save", save_and_stop)
        assert command(*job, "hydra.run.dir=stopped").status == 130
    assert command("resume", "stopped").status == 0
    assert runs.model_bytes(Path("stopped")) == runs.model_bytes(Path("run"))


def test_a_deep_machine_starts_from_its_pretrained_layers(command):
    deep = "architecture=deep", "architecture.hidden=[4,2]", "dataset.side=2", "learning.steps=0"
    lower = "+learning@pretraining=exact", "pretraining.steps=600", "pretraining.rate=0.1"
    assert command("train", *deep, *lower, *QUIET, "hydra.run.dir=run").status == 0
    rows, pretrained = bmjax.datasets.bars_and_stripes(2), bmjax.load("run/pretrained.npz")
    kl = float(bmjax.exact.kl_divergence(pretrained, rows))
    assert runs.summary(RUN)["kl"] == pytest.approx(kl, abs=1e-4)
    assert kl < 0.1  # Independent units have 0.98.


@pytest.mark.skipif(not library.usable(), reason="only the native back end folds")
def test_a_potts_checkpoint_opens_folded_or_full(command, monkeypatch):
    """Checkpoints of format 1, and those of the JAX back end, hold the full block."""
    symbols = np.random.default_rng(0).integers(12, size=(40, 16))
    np.save("rows.npy", np.eye(12, dtype=np.int8)[symbols].reshape(40, -1))
    job = "train", "dataset=file", "dataset.train=rows.npy", f"dataset.categories={[12] * 16}"
    job += "architecture.hidden=0", "learning=persistent", "learning.steps=3", *QUIET
    assert command(*job, "evaluation.effort=0.01", "hydra.run.dir=run").status == 0
    block, model = "machine/params/weights/visible:visible", runs.model_bytes(RUN)
    for min_units, columns in ((17, 96), (16, 192)):
        assert np.load("run/checkpoint.npz")[block].shape == (1, 192, columns)
        monkeypatch.setattr(settings, "MIN_UNITS_TO_FOLD", min_units)
        Path("run/summary.json").unlink()
        assert command("resume", "run").status == 0
        assert runs.model_bytes(RUN) == model
