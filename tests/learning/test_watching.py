import copy
import json
import pickle

import jax
import numpy as np
import optax
import pytest

import bmjax
from bmjax.learning import watching

import oracle
from oracle import KEY

ROWS, START = bmjax.datasets.bars_and_stripes(2), oracle.example("completion", scale=0.1)


def test_a_fit_that_its_callback_stops_goes_on_to_the_same_bits(capsys):
    reports = []

    def stop_at_forty(progress):
        reports.append(progress)
        if progress.step == 40:
            raise StopIteration

    whole = bmjax.fit(KEY, START, ROWS, steps=70, history=True, every=20, progress=True)
    assert whole.history["step"].tolist() == [0, 20, 40, 60, 70]
    assert "70/70" in capsys.readouterr().err
    part = bmjax.fit(KEY, START, ROWS, steps=70, callback=stop_at_forty, every=20)
    assert (part.steps, part.status) == (40, "stopped_early")
    kl = -np.log(6) - oracle.log_likelihoods(reports[-1].machine, ROWS).mean()
    assert reports[-1].metrics["kl"] == whole.history["kl"][2] == pytest.approx(kl, abs=1e-4)
    for machine, state in ((part.machine, part.state), (START, reports[-1].state)):
        rest = bmjax.fit(jax.random.key(9), machine, ROWS, steps=30, state=state)
        assert jax.tree.all(jax.tree.map(np.array_equal, rest.machine, whole.machine))
    with pytest.raises(ValueError, match="give the machine that it has learned"):
        bmjax.fit(KEY, whole.machine, ROWS, state=part.state)
    with pytest.raises(ValueError, match="other rows"):
        bmjax.fit(KEY, START, ROWS[:3], state=part.state)


def test_going_on_compiles_nothing(compilations):
    result = bmjax.fit(KEY, START, ROWS, steps=20)
    result = bmjax.fit(KEY, result.machine, ROWS, steps=20, state=result.state)
    compilations.clear()
    assert bmjax.fit(KEY, result.machine, ROWS, steps=30, state=result.state).steps == 70
    assert compilations == []


def test_a_metric_is_computed_only_if_it_is_read(monkeypatch):
    calls, scores, reports = [], watching._exact_scores, []

    def counted_scores(plans, state):
        calls.extend(plans)
        return scores(plans, state)

    monkeypatch.setattr(watching, "_exact_scores", counted_scores)
    bmjax.fit(KEY, START, ROWS, steps=40, callback=reports.append, every=20)
    first, _, last = (report.metrics for report in reports)
    assert (first["cooccurrence_gap"] > 0, "kl" in first, len(first), calls) == (True, True, 3, [])
    assert first["kl"] > last["kl"] == last.get("kl")
    assert calls == ["train", "train"]


@pytest.mark.parametrize(
    "read",
    [dict, json.dumps, repr, copy.copy, dict.copy, pickle.dumps, lambda x: x | {}, lambda x: {**x}],
)
def test_unread_metrics_pass_for_a_plain_dict(read):
    copied = read(watching.LazyMetrics(gap=1.0, kl=lambda: 2.0))
    copied = pickle.loads(copied) if isinstance(copied, bytes) else copied
    assert watching.LazyMetrics(kl=lambda: 2.0) == {
        "kl": watching.LazyMetrics(kl=lambda: 2.0).pop("kl")
    }
    assert str(copied).replace('"', "'") == "{'gap': 1.0, 'kl': 2.0}"


def test_lbfgs_finds_the_penalised_optimum_and_stays_there():
    machine = oracle.example("no_hidden", scale=0.1)
    rows, exact = oracle.random_rows(machine, 300), bmjax.estimators.exact()
    fit = bmjax.fit(KEY, machine, rows, steps=300, estimator=exact, optimizer=optax.lbfgs(), l2=0.1)
    assert fit.status == "finished"
    weights = oracle.dense(fit.machine)[0]
    np.testing.assert_allclose(oracle.moment_errors(fit.machine, rows), 0.1 * weights, atol=5e-4)
    with pytest.raises(ValueError, match="the tempered estimator gives only its gradient"):
        bmjax.fit(
            KEY, machine, rows, estimator=bmjax.estimators.tempered(), optimizer=optax.lbfgs()
        )
