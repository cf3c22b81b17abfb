import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bmjax

import oracle


@pytest.fixture
def machine(command):
    machine = oracle.example("no_hidden")
    bmjax.save("model.npz", machine)
    bmjax.save("io.npz", oracle.example("input_output"))
    Path("holes.csv").write_text("Title\na;b;c;d;e;f\n1;0;?;;1;1\n\n0;0;0;0;0;1\n")
    return machine


def test_evaluate_gives_the_likelihood_of_the_known_cells(command, machine):
    report = json.loads(command("evaluate", "model.npz", "holes.csv", "--json").out)
    rows = [[1, 0, np.nan, np.nan, 1, 1], [0, 0, 0, 0, 0, 1]]
    expected = oracle.log_likelihoods(machine, rows).mean()
    assert (report["log_likelihood"], report["method"]) == (pytest.approx(expected), "exact")


def test_samples_have_the_model_s_distribution(command, machine):
    assert command("sample", "model.npz", "-n", 3000, "-o", "out.csv").status == 0
    rows = np.loadtxt("out.csv", delimiter=",")
    assert len(rows) == 3000
    assert oracle.p_value(rows, machine) > oracle.P_VALUE


def test_complete_fills_the_holes_and_keeps_the_rest(command, machine):
    assert command("complete", "holes.csv", "--model", "model.npz", "-o", "out.csv").status == 0
    states, chances = oracle.distribution(machine, 1, np.array([1, 0, np.nan, np.nan, 1, 1]))
    best = "{:.0f};{:.0f}".format(*states[chances.argmax(), 2:4])
    assert Path("out.csv").read_text() == Path("holes.csv").read_text().replace("?;", best)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("evaluate holes.csv holes.csv", "holes.csv is damaged or is not a bmjax model"),
        ("evaluate absent.npz holes.csv", "absent.npz: No such file"),
        ("evaluate io.npz holes.csv", "6 columns, but 4"),
        ("sample io.npz -n 1 -o out.csv", "--inputs"),
        ("sample model.npz -n 0 -o out.csv", "at least 1"),
        ("sample model.npz -n 4000000000 -o out.csv", "limit"),
        ("sample model.npz -n 1 -o model.npz", "would overwrite"),
        ("complete holes.csv --model model.npz -o holes.csv", "would overwrite"),
        ("complete holes.csv --model model.npz -o no/out.csv", "folder does not exist"),
        ("resume .", "not a run folder"),
        ("figures .", "not a run folder"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(command, machine, line, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    command(*line.split()).assert_refused(cause)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_command_loads_only_what_it_uses():
    """Each module is imported on top of those before it. A run is claimed before JAX loads."""
    script = """
import sys, bmjax.experiments.cli
bmjax.experiments.cli.parser()
unused = {"jax", "hydra", "optax", "matplotlib", "wandb", "sklearn", "pandas", "openpyxl"}
for module, needed in [
    ("cli", ""),
    ("commands.train", "hydra"),
    *((f"commands.{name}", "jax") for name in ("solve", "sample", "evaluate")),
    ("run.training", "optax"),
]:
    __import__(f"bmjax.experiments.{module}")
    unused -= {needed}
    assert not unused & set(sys.modules), (module, unused & set(sys.modules))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
