import csv
import subprocess
from pathlib import Path

import pytest
from omegaconf import OmegaConf

import bmjax.conf
from bmjax.experiments.folders import sweep_table

import runs
from runs import BMJAX, QUIET, SMALL

SWEEP = Path("sweep")


def table():
    with open(SWEEP / "results.csv") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_a_joblib_sweep_gives_four_wandb_runs_a_table_and_a_comparison(command):
    launcher = "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "hydra.sweep.dir=sweep"
    swept = "seed=0,1", "tracking.every=10,20", *QUIET[1:]
    subprocess.run([*BMJAX, "train", *SMALL, *swept, *launcher, "-m"], check=True)
    wandb_runs = [runs.wandb_run(log) for log in SWEEP.glob("*/wandb/offline-*/*.wandb")]
    assert len({run.run_id for run in wandb_runs}) == 4
    assert {run.run_group for run in wandb_runs} == {"sweep"}
    pairs = [(row["seed"], row["tracking.every"]) for row in table()]
    assert sorted(pairs) == [("0", "10"), ("0", "20"), ("1", "10"), ("1", "20")]
    for row in table():
        assert float(row["kl"]) == runs.summary(SWEEP / row["job"])["kl"]
    assert (SWEEP / "figures" / "kl_by_tracking.every.pdf").exists()
    with open(SWEEP / "table.csv") as file:
        first, _ = csv.DictReader(file)
    kls = [float(row["kl"]) for row in table() if row["tracking.every"] == "10"]
    assert (first["runs"], first["parameters"]) == ("2", "21")
    assert float(first["kl_mean"]) == pytest.approx(sum(kls) / 2)
    assert float(first["kl_deviation"]) == pytest.approx(abs(kls[0] - kls[1]) / 2**0.5)
    assert (SWEEP / "table.tex").read_text().count("scriptstyle") == 4
    assert command("figures", SWEEP, "--key", "seed", "--metric", "cooccurrence_gap").status == 0
    assert (SWEEP / "figures" / "cooccurrence_gap_by_seed.csv").exists()
    command("train", "-m", "seed=0", "hydra.sweep.dir=sweep").assert_refused("already holds")


def test_a_failing_job_spares_the_others_and_sets_the_exit_status(command):
    Path("rows.csv").write_text("0,0,1,1\n0,1,0,1\n")
    swept = "dataset=file", "dataset.train=absent.csv,rows.csv", "replicas=2", *SMALL[1:]
    done = command("train", "-m", *QUIET, *swept, "hydra.sweep.dir=sweep")
    assert (done.status, "1 of 2 jobs failed" in done.err) == (1, True)
    assert "job 1: " in done.out
    outcomes = [(row["job"], row["replica"], row["status"]) for row in table()]
    assert outcomes == [("0", "0", "failed"), ("1", "0", "finished"), ("1", "1", "finished")]
    (SWEEP / "1" / "summary.json").unlink()
    assert "1 of 2 jobs failed" in command("resume", SWEEP).err
    assert [(row["job"], row["replica"], row["status"]) for row in table()] == outcomes


def test_the_slurm_config_composes(command):
    done = command("train", "hydra/launcher=slurm", "--cfg", "hydra", "-p", "hydra.launcher")
    assert "SlurmLauncher" in done.out
    assert "gpus_per_node: 1" in done.out


def test_the_wandb_sweep_file_s_command_line_runs(command):
    sweep = OmegaConf.to_container(
        OmegaConf.load(Path(bmjax.conf.__file__).with_name("wandb_sweep.yaml"))
    )
    chosen = {
        key: domain["values"][0] if "values" in domain else domain["min"]
        for key, domain in sweep["parameters"].items()
    }
    assert None in chosen.values()  # which an agent writes as Python's None
    assert sweep["command"] == ["${env}", "bmjax", "train", "${args_no_hyphens}"]
    arguments = [f"{key}={value}" for key, value in chosen.items()]
    assert command("train", *arguments, *SMALL[:3], *QUIET, "hydra.run.dir=run").status == 0
    assert sweep["metric"]["name"] in runs.metrics(Path("run"))[-1]


def test_a_replica_is_the_same_whatever_their_number(command):
    for count in (2, 3):
        job = f"replicas={count}", f"hydra.run.dir={count}"
        assert command("train", *SMALL, *QUIET, *job).status == 0
    curves = {n: [runs.metrics(path) for path in sorted(Path(n).glob("replicas/*"))] for n in "23"}
    kls = {n: [curve[1]["kl"] for curve in group] for n, group in curves.items()}
    assert kls["2"] == pytest.approx(kls["3"][:2], rel=1e-5)
    finals, summary = sorted(curve[-1]["kl"] for curve in curves["3"]), runs.summary(Path("3"))
    assert len(set(finals)) == summary["success_count"] == 3
    assert [summary["spread"]["kl"]["min"], summary["kl"], summary["spread"]["kl"]["max"]] == finals
    assert len({runs.model_bytes(p)["biases/hidden"] for p in Path("3").glob("replicas/*")}) == 3


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("architecture=restricted,deep architecture.hidden=4", "'architecture.hidden' is 4"),
        ("dataset=bars_and_stripes,parity dataset.side=2", "unknown config key 'dataset.side'"),
        ("learning=exact,pseudolikelihood", "needs a machine with no hidden units"),
    ],
)
def test_a_key_that_does_not_fit_the_last_job_is_refused_before_the_first(command, keys, cause):
    done = command("train", "-m", *keys.split(), *QUIET, "hydra.sweep.dir=sweep")
    done.assert_refused(cause)
    assert "job 1 (" in done.err
    assert not SWEEP.exists()


def test_users_words_stay_words_in_latex(tmp_path):
    rows = [{"failure": None, "dataset.train": f"/a/{name}", "kl": 1.0} for name in ("5%_x", "$&")]
    sweep_table.write(tmp_path, rows, ["dataset.train"])
    assert r"5\%\_x & $1$" in (tmp_path / "table.tex").read_text()
    assert r"\$\& & $1$" in (tmp_path / "table.tex").read_text()


@pytest.mark.parametrize("name", ["table.csv", "results.csv", "0/job.json"])
def test_a_sweep_replaces_no_file_of_the_user_s(command, name):
    (SWEEP / name).parent.mkdir(parents=True)
    (SWEEP / name).write_text("mine")
    command("train", "-m", "seed=0,1", "hydra.sweep.dir=sweep").assert_refused(f"holds {name}")
    assert (SWEEP / name).read_text() == "mine"
