"""Every public function works under `jit` and `vmap`, or names what must be concrete."""

import inspect
import runpy
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.extend.core import subjaxprs

import bmjax

import oracle
from oracle import KEY

MACHINE, SQUARE = oracle.example("no_hidden"), np.float32([[0, 1], [1, 0]])
ROWS, ONE, HALVES = np.float32(oracle.random_rows(MACHINE)), np.float32(1), np.float32([0.5, 0.5])
ARRAYS = {
    "key": KEY,
    "machine": MACHINE,
    "rows": ROWS,
    "train": ROWS,
    "patterns": np.where(np.eye(5, 6), np.nan, ROWS),
    "known": np.float32([1, *[np.nan] * 5]),
    "state": ROWS[0],
    "row": ROWS[0],
    "states": ROWS,
    "spins": 2 * ROWS - 1,
    "trace": ROWS,
    "edges": np.int32([[0, 1]]),
    "temperatures": np.float32([2, 1]),
    **dict.fromkeys(["temperature", "start", "stop", "scale", "coupling", "field"], ONE),
    **dict.fromkeys(["couplings", "mask"], SQUARE),
    **dict.fromkeys(["biases", "fields", "probabilities", "distribution", "p", "q"], HALVES),
}
STATIC = dict.fromkeys(["cycles", "count", "chains", "visible", "hidden", "size"], 4)
STATIC |= {"inputs": 2, "outputs": 2, "shape": (3, 3), "path": "never written"}
SPECIAL_ARGUMENTS = {
    "from_dense": {"weights": SQUARE},
    "from_edges": {"weights": HALVES[:1]},
    **{
        f"analysis.{name}": {"samples": ROWS}
        for name in ("moment_errors", "nearest_neighbours", "principal_components")
    },
    "architectures.deep": {"hidden": (2, 2)},
    "architectures.masked": {"hidden": 0},
}
# These take no array, or the objects of other libraries.
SKIPPED = "load encode search from_networkx from_scipy schedules.table architectures.custom"
SKIPPED += " families.read families.sequence_weights families.fit families.read_distances"
SKIPPED += " families.mutant_effects families.precision dimod.from_bqm dimod.estimator"
SKIPPED += " analysis.course from_terms add_terms"
CONCRETE = """
    ais.log_partition architectures.find_codes architectures.masked decode evaluate fit from_edges
    diagnostics.autocorrelation_time diagnostics.effective_sample_size diagnostics.split_rhat save
    exact.distribution exact.kl_divergence inverse.moments inverse.standard_errors solve
    families.coupling_scores families.mutation_effects pretrain dimod.to_bqm to_terms
    analysis.independent_log_likelihood analysis.mixing_time analysis.moment_errors
    analysis.nearest_neighbours analysis.principal_components analysis.singular_values
"""
PUBLIC = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "reference.py"))["public"]()
FUNCTIONS = {
    name: member
    for path, member in PUBLIC
    if (name := path.removeprefix("bmjax.")) not in SKIPPED.split()
    and not (inspect.ismodule(member) or inspect.isclass(member))
    and not name.startswith(("datasets", "problems", "estimators"))
}


def function_and_arrays(name, with_defaults):
    """A public function as a function of a dict of its array arguments, and that dict."""
    arrays, static = {}, {}
    for argument, parameter in inspect.signature(FUNCTIONS[name]).parameters.items():
        value = (ARRAYS | STATIC | SPECIAL_ARGUMENTS.get(name, {})).get(argument)
        wanted = parameter.default is parameter.empty or (with_defaults and argument in ARRAYS)
        if (
            wanted
            and not isinstance(parameter.default, bool)
            and (name, argument) != ("fit", "state")
        ):
            (static if isinstance(value, int | tuple | str) else arrays)[argument] = value
    return lambda arrays: FUNCTIONS[name](**arrays, **static), arrays


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_traces_or_names_the_argument(name):
    function, arrays = function_and_arrays(name, with_defaults=True)
    if name in CONCRETE.split():
        with pytest.raises(ValueError, match=rf"^(the )?({'|'.join(arrays)}) .*must be concrete"):
            jax.eval_shape(function, arrays)
        return
    for function, arrays in (
        function_and_arrays(name, True),
        function_and_arrays(name, name == "lattice"),
    ):
        program = jax.make_jaxpr(jax.vmap(function))(jax.tree.map(lambda x: x[None], arrays))
        assert not has_callback(program.jaxpr)


def has_callback(jaxpr):
    """A callback to Python needs a CPU device, and JAX_PLATFORMS=cuda leaves none."""
    names = {equation.primitive.name for equation in jaxpr.eqns}
    return any("callback" in name or name == "debug_print" for name in names) or any(
        map(has_callback, subjaxprs(jaxpr))
    )


def test_sampling_by_chains_under_jit_calls_no_python():
    machine = bmjax.architectures.completion(KEY, 40, 0)
    assert not has_callback(jax.make_jaxpr(lambda key: bmjax.sample(key, machine, 4))(KEY).jaxpr)
    assert has_callback(jax.make_jaxpr(jax.jit(lambda x: jax.debug.callback(print, x)))(1).jaxpr)


@pytest.mark.parametrize(
    "name",
    ["schedules.default", "lattice", "exact.free_energy", "exact.gradient", "exact.marginals"],
)
def test_traced_answers_are_the_plain_ones(name):
    function, arrays = function_and_arrays(name, with_defaults=True)
    arrays |= {"rows": ARRAYS["patterns"]} if "rows" in arrays else {}
    for traced, expected in zip(
        *map(jax.tree.leaves, (jax.jit(function)(arrays), function(arrays))), strict=True
    ):
        np.testing.assert_allclose(traced, expected, rtol=1e-4, atol=1e-6)


def test_traced_rows_of_a_large_machine_are_right_or_nan():
    machine = bmjax.architectures.restricted(KEY, 30, 30)
    rows = np.where(np.eye(2, 30, -1), np.nan, np.ones(30, "f"))
    traced = jax.jit(bmjax.exact.free_energy)(machine, rows)
    assert traced[0] == pytest.approx(float(bmjax.free_energy(machine, rows[0])), rel=1e-5)
    assert np.isnan(traced[1])
