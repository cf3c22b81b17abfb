"""From an alignment to contacts, samples and scores; and from a recording to its machines."""

import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from omegaconf import OmegaConf
from scipy.io import savemat

import bmjax
from bmjax.architectures import Group
from bmjax.experiments import hardware
from bmjax.families import alignments, recipe
from bmjax.learning import final_checks

import oracle
import runs
from oracle import KEY

CONTACTS = {(1, 12), (2, 11), (3, 10), (3, 8), (4, 9), (1, 7)}
DCA = (
    "train",
    "experiment=dca",
    "dataset.train=family.fasta",
    "tracking=none",
    "evaluation.effort=0.001",
)
QUICK = "learning.estimator.chains=400", "learning.estimator.cycles=3"


def write_family():
    """Column 1 touches columns 7 and 12, so those two are correlated without touching."""
    weights = np.zeros((12, 5, 12, 5), np.float32)
    for i, j in CONTACTS:
        weights[i - 1, 1:, j - 1, 1:] = 2.5 * np.eye(4)[::-1]
    machine = bmjax.architectures.completion(KEY, Group("v", 60, categories=(5,) * 12), 0)
    machine = machine.with_params(
        machine.params._replace(weights={"visible:visible": weights.reshape(60, 60)})
    )
    symbols = (
        np.asarray(bmjax.anneal(KEY, machine, np.ones(100), chains=1500).states)
        .reshape(-1, 12, 5)
        .argmax(2)
    )
    Path("family.fasta").write_bytes(
        alignments.as_fasta([f"s{k} x" for k in range(1500)], symbols, "-ACGU")
    )
    lines = (
        f"{i} {j} {4 if (i, j) in CONTACTS else 20}\n"
        for i in range(1, 13)
        for j in range(i + 1, 13)
    )
    Path("distances.txt").write_text("".join(lines))


@pytest.mark.slow
def test_a_family_s_contacts_are_recovered_and_its_model_is_used(command):
    write_family()
    done = command(*DCA, *QUICK, "dataset.structure=distances.txt", "hydra.run.dir=run")
    summary, pairs = runs.summary(Path("run")), pd.read_csv("run/couplings.csv")
    assert (done.status, len(pairs), summary["precision"]) == (0, 66, len(CONTACTS) / 12)
    assert set(zip(pairs["i"][:6], pairs["j"][:6], strict=True)) == CONTACTS
    assert min(summary["fit"], summary["training_fit"]) > 0.9
    assert "out of equilibrium" not in done.err
    assert {"cooccurrence_gap", "training_fit"} <= set(runs.metrics(Path("run"))[-1])
    assert {"contacts", "precision", "correlations", "components"} <= {
        p.stem for p in Path("run/figures").iterdir()
    }

    assert (
        command("sample", "run/model.npz", "-n", "200", "--fix", "1=gc", "-o", "s.fa").status == 0
    )
    drawn = bmjax.families.read("s.fa", "rna")
    assert (drawn.symbols[:, :2] == [3, 2]).all()
    known = np.append(np.eye(5)[[3, 2]], np.full(50, np.nan))
    chains = bmjax.anneal(
        KEY, bmjax.load("run/model.npz"), np.ones(300), known=known, chains=20_000
    )
    oracle.assert_mean(drawn.symbols[:, 11] == 2, partner := chains.states[:, 5 * 11 + 2].mean())
    assert partner > 0.4  # and 0.2 by chance
    command("sample", "run/model.npz", "-n", "2", "--fix", "1=Z", "-o", "s.fa").assert_refused(
        "cannot hold"
    )

    assert command("export", "run/model.npz", "-o", "lines.dat").status == 0
    assert command("score", "lines.dat", "s.fa", "-o", "scores.csv", "--effort", "0.01").status == 0
    scores, machine = pd.read_csv("scores.csv"), bmjax.load("run/model.npz")
    np.testing.assert_allclose(scores["energy"], oracle.energies(machine, drawn.rows), atol=1e-4)
    assert np.ptp(scores["energy"] + scores["log_likelihood"]) < 1e-3
    assert (
        command(
            "score", "run/model.npz", "s.fa", "-o", "m.csv", "--mutations", "--row", "sample_2"
        ).status
        == 0
    )
    changes, mutant = pd.read_csv("m.csv", index_col="mutation"), drawn.rows[[1, 1]]
    mutant[1, :5] = np.eye(5)[1]
    assert len(changes) == 12 * 4
    assert changes["effect"]["G1A"] == pytest.approx(
        -np.diff(oracle.energies(machine, mutant))[0], abs=1e-4
    )


def test_the_run_is_the_library_s_recipe_and_keeps_the_alignment_s_numbers(command):
    write_family()
    family = bmjax.families.read("family.fasta")
    symbols = np.insert(family.symbols[:300], 2, 0, axis=1)
    symbols[0], symbols[1, 2], symbols[2, 3:] = np.insert(np.arange(12) % 4 + 1, 2, 0), 4, 0
    names = ["wild/11-22", *family.names[1:300]]
    Path("family.fasta").write_bytes(alignments.as_fasta(names, symbols, "-ACGU"))
    keys = "dataset.reference=wild", "learning.steps=20", "seed=3", "tracking.figures=false"
    done = command(*DCA, *keys, "hydra.run.dir=run")
    assert done.status == 0, done.err
    assert "in which wild has a gap: 1 of 13" in done.out
    assert "over 50% gaps" in done.out

    alignment, machine = bmjax.families.read("family.fasta"), bmjax.load("run/model.npz")
    fitted = bmjax.families.fit(jax.random.key(3), alignment, reference="wild", steps=20)
    np.testing.assert_allclose(oracle.dense(machine)[0], oracle.dense(fitted.machine)[0], atol=1e-5)
    assert fitted.machine.encoding == machine.encoding
    pairs = pd.read_csv("run/couplings.csv")
    i, j = pairs["i"] - 1, pairs["j"] - 1
    np.testing.assert_allclose(pairs["score"], fitted.couplings[i, j], atol=1e-3)
    assert (len(pairs), pairs["residue_j"].tolist()) == (66, (11 + j - (j > 2)).tolist())

    assert command("sample", "run/model.npz", "-n", 3, "--fix", "4=GG", "-o", "s.fa").status == 0
    assert bmjax.families.read("s.fa", "rna").symbols[:, 2:5].tolist() == [[0, 3, 3]] * 3
    refused = command("sample", "run/model.npz", "-n", 1, "--fix", "3=G", "-o", "t.fa")
    refused.assert_refused("cannot hold")
    Path("list.csv").write_text("id,mutant\n1,G13A\n2,A11C:G13A\n3,A5C\n")
    score = "score", "run/model.npz", "family.fasta", "--row", "wild"
    assert "1 of the 3" in command(*score, "--mutants", "list.csv", "-o", "listed.csv").err
    assert command(*score, "--mutations", "-o", "all.csv").status == 0
    listed, single = pd.read_csv("listed.csv"), pd.read_csv("all.csv", index_col="mutation")
    assert listed["columns"].tolist()[:2] == ["4", "1 4"]
    assert listed["note"][2] == "outside residues 11 to 22"
    assert single.loc["G13A", ["column", "residue"]].tolist() == [4, 13]
    assert listed["effect"][0] == pytest.approx(single["effect"]["G13A"], abs=1e-4)

    tuned = "train", "init=run", "learning.steps=2", "learning.patience=2", "tracking=none"
    quick = "evaluation.effort=0.001", "tracking.figures=false", "hydra.run.dir=tuned"
    assert (done := command(*tuned, "learning=dca", *quick)).status == 0, done.err
    assert bmjax.load("tuned/model.npz").encoding == machine.encoding


def test_the_library_s_recipe_has_the_config_s_settings():
    learning = OmegaConf.load(Path(__file__).parents[2] / "conf" / "learning" / "dca.yaml")
    assert (learning.target_fit, learning.full_rate_units) == tuple(
        recipe.SETTINGS[name] for name in ("target_fit", "full_rate_units")
    )
    assert (learning.steps, learning.steps_per_unit) == (None, recipe.STEPS_PER_UNIT)


def test_any_architecture_learns_an_alignment_and_parting_fits_are_told(command, monkeypatch):
    write_family()
    monkeypatch.setattr(final_checks, "MAX_FIT_DIFFERENCE", -1)
    keys = (
        "architecture=restricted",
        "architecture.hidden=4",
        "learning.steps=30",
        "tracking.figures=false",
    )
    done = command(*DCA, *QUICK, *keys, "dataset.test=family.fasta", "hydra.run.dir=run")
    assert (done.status, "out of equilibrium" in done.err) == (0, True)
    assert not Path("run/couplings.csv").exists()
    command("export", "run/model.npz", "-o", "lines.dat").assert_refused("pairwise models alone")


def test_a_machine_past_the_memory_is_refused_with_its_size(command, monkeypatch):
    Path("family.fasta").write_text(">a\n" + "ACDEFGHIKL" * 50 + "\n>b\n" + "W" * 500)
    monkeypatch.setattr(hardware, "memory", lambda: 4e9)
    command(*DCA).assert_refused("GB; this computer gives it 4 GB")


@pytest.mark.parametrize("weights", ["n", "weights.txt"])
def test_a_table_s_rows_have_weights(command, weights):
    Path("t.csv").write_text("a,n\nyes,3\nno,1\n" if weights == "n" else "a\nyes\nyes\nno\n")
    Path("weights.txt").write_text("2\n1\n1\n")
    keys = (
        "dataset=file dataset.train=t.csv architecture.hidden=0 learning=exact learning.steps=300"
    )
    done = command(
        "train",
        *keys.split(),
        f"dataset.weights={weights}",
        "dataset.header=true",
        "tracking=none",
        "tracking.figures=false",
        "hydra.run.dir=run",
    )
    assert done.status == 0, done.err
    assert runs.summary(Path("run"))["kl"] == pytest.approx(0, abs=1e-4)
    assert bmjax.exact.marginals(bmjax.load("run/model.npz"))[0] == pytest.approx(0.75, abs=0.01)


def test_cells_by_time_are_not_taken_for_time_by_cells(command):
    savemat("spikes.mat", {"spikes": np.eye(6, 300)})
    done = command("train", "experiment=neurons", "dataset.train=spikes.mat", "tracking=none")
    done.assert_refused("dataset.unit_axis=0 for 6 cells")


@pytest.mark.slow
def test_hidden_units_explain_the_bursts_that_pairs_do_not(command):
    random = np.random.default_rng(0)
    rates = np.array([0.02, 0.3, 0.9])[random.choice(3, (20, 1, 500), p=[0.6, 0.3, 0.1])]
    savemat("spikes.mat", {"spikes": random.random((20, 12, 500)) < rates, "other": 1})
    keys = [
        "train",
        "experiment=neurons",
        "dataset.train=spikes.mat",
        "tracking=none",
        "hydra.run.dir=run",
    ]
    command(*keys).assert_refused("'spikes', 'other'")
    quick = (
        "architecture.hidden=3",
        "architecture.scale=0.5",
        "learning=exact",
        "learning.rate=0.1",
        "learning.steps=1500",
        "~learning.estimator.chains",
        "~learning.estimator.cycles",
    )
    assert command(*keys, "dataset.array=spikes", *quick, "study.samples=3000").status == 0
    rows = json.loads(Path("run/study.json").read_text())["rows"][1:]
    assert np.diff([row["test_log_likelihood"] for row in rows]).min() > 0.01
    assert np.diff([row["counts_distance"] for row in rows]).max() < 0
    assert Path("run/figures/synchrony.png").exists()
