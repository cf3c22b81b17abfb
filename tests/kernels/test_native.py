"""What holds of the native back end alone."""

import ctypes
import logging
import signal
import subprocess
import sys

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bmjax
from bmjax import architectures, kernels
from bmjax.kernels import choice
from bmjax.kernels.native import arguments, library
from bmjax.kernels.native.back_end import _call
from bmjax.kernels.types import Chains, Options
from bmjax.machine import Params
from bmjax.machine.clamps import ClampArray
from bmjax.machine.edge_list import EdgeList

import oracle
from oracle import KEY
from sweeping import KINDS, SINGLE_SITE, only_categorical, run, weighted, with_hubs

pytestmark = pytest.mark.skipif(not library.usable(), reason="the native kernels were not built")
assert_equal = np.testing.assert_array_equal


def with_biases_for_each_chain(machine, chains):
    """The same machine, which the kernel can then run only with `IncrementalFieldSweep`."""
    weights, biases = machine.params
    return machine.with_params(
        Params(weights, {name: np.tile(bias, (chains, 1)) for name, bias in biases.items()})
    )


@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from(KINDS),
    st.sampled_from(SINGLE_SITE),
    st.sampled_from([0, 0.3, 3, 1e4]),
    st.booleans(),
)
def test_all_methods_draw_the_same_states(native, seed, kind, update, temperature, dense):
    random = np.random.default_rng(seed)
    units, chains = random.integers(2, 200), int(random.integers(30, 70))
    popularity = random.random(units) ** 8
    pairs = np.argwhere(
        np.triu(random.random((units,) * 2) < np.add.outer(popularity, popularity) / 2, 1)
    )
    machine = weighted(pairs, units, kind, seed)
    if dense:
        weights = np.zeros((units, units))
        weights[*pairs.T] = machine.params.weights.get("visible:visible", 0)
        machine = bmjax.from_dense(weights + weights.T, machine.params.biases["visible"])
    known = np.where(random.random((chains, units)) < 0.1 * (seed % 2), 1, np.nan)
    options = {"known": known, "update": update, "history": True, "keep_best": True}
    in_lanes, incremental = (
        run(variant, [temperature] * 9, chains, **options)
        for variant in (machine, with_biases_for_each_chain(machine, chains))
    )
    assert_equal(in_lanes.states, incremental.states)
    np.testing.assert_allclose(in_lanes.history, incremental.history, 1e-5, 1e-3)
    best = (EdgeList.of(machine).energy(state > 0) for state in np.asarray(in_lanes.best_states))
    np.testing.assert_allclose(
        in_lanes.best_energies, float(machine.offset) + np.array([*best]), 1e-5, 1e-3
    )


@settings(max_examples=8)
@given(st.lists(st.integers(2, 45), min_size=1, max_size=20), st.integers(1, 70), st.booleans())
def test_categorical_units_of_any_widths_keep_their_clamps_and_energies(
    native, widths, chains, from_nothing
):
    machine = only_categorical((*widths, 21), (5, 7), scale=0.3)
    random = np.random.default_rng(chains)
    start = np.array(run(machine, [9], chains).states) * (not from_nothing)
    known = np.where((random.random(start.shape) < 0.5) & (start == 0), 0, np.nan)
    firsts = np.cumsum([0, *widths, 21, 5])
    known[:, firsts] = np.nan
    end = run(machine, random.uniform(0, 2, (chains, 4)), start, known, history=True, energies=True)
    states = np.asarray(end.states)
    assert not states[known == 0].any()
    assert_equal(np.add.reduceat(states, firsts, axis=1), 1)
    for energies in (end.energies, end.history[:, -1]):
        np.testing.assert_allclose(energies, oracle.energies(machine, states), 1e-5, 1e-4)


def test_whole_weights_take_the_noise_of_any_others_to_its_last_bit(native):
    """Among a million updates, some twenty are not settled by their first 16 bits."""
    machine = with_hubs(300, "unit")
    in_bytes, in_floats = (
        run(variant, np.geomspace(9, 1, 100), 35).states
        for variant in (machine, with_biases_for_each_chain(machine, 35))
    )
    assert_equal(in_bytes, in_floats)


@pytest.mark.parametrize("order", kernels.ORDERS)
def test_threads_instruction_sets_and_jit_change_nothing(monkeypatch, order):
    group = architectures.Group("v", 170, categories=(21,) * 8 + (1, 1))
    mixed = oracle.randomise(architectures.completion(KEY, group, 40), scale=0.2)
    alone = only_categorical((21,) * 9, scale=0.2)
    for machine in (mixed, alone, with_hubs(300, "unit"), with_hubs(300, "real")):
        expected = jax.jit(lambda traced: run(traced, [2] * 9, 131, order=order).states)(machine)
        for cores, build in zip((1, 7, 2), library.usable() * 3, strict=False):
            monkeypatch.setenv("BMJAX_KERNEL", build)
            monkeypatch.setattr(library, "cores", lambda cores=cores: cores)
            assert_equal(run(machine, [2] * 9, 131, order=order).states, expected)


def test_a_new_size_count_or_schedule_compiles_nothing(compilations):
    from bmjax.dimod import SimulatedAnnealingSampler

    random = np.random.default_rng(0)
    for size in (5, 41, 53):
        qubo = {(i, j): random.normal() for i in range(size) for j in range(i, size, size // 4)}
        SimulatedAnnealingSampler().sample_qubo(qubo, num_reads=size, num_sweeps=size)
        for machine in (oracle.spin_glass(size), bmjax.lattice([size])):
            bmjax.anneal(KEY, machine, chains=size, history=True, keep_best=True)
            bmjax.anneal(KEY, machine, np.ones(size), initial=np.ones(size), known=np.ones(size))
        assert size == 5 or not compilations
        compilations.clear()


@pytest.mark.parametrize("name", ["sparse", "categorical"])
def test_every_size_and_index_is_checked(native, name):
    """The kernel refuses a truncated array, and follows no index that is out of range."""
    plan = kernels.prepare(oracle.example(name))
    free = ClampArray.unclamped(3, plan.machine.layout.state_size)
    chains = Chains(np.zeros((3, 3), np.uint32), free.values, free, np.ones(2), None)
    options = Options("gibbs", plan.machine.layout.names("visible", "hidden"), 3, True, True, True)
    inputs = [np.array(array).ravel() for array in arguments.pack(options, plan, chains, 1)]
    arrays = inputs + [
        np.zeros(shape, "f").ravel() for shape in arguments.result_shapes(options, plan, chains)
    ]

    def message(number=0, array=arrays[0]):
        altered = [*arrays[:number], array, *arrays[number + 1 :]]
        return _call(native, altered[: len(inputs)], altered[len(inputs) :], ctypes.c_bool())

    assert message() is None
    refused = 0
    for number, array in enumerate(arrays):
        if array.size > 1:
            assert b"was given bad" in message(number, array[:-1].copy())
        for entry, wild in np.ndindex(array.size * (array.dtype == np.int32 and number != 1), 3):
            changed = array.copy()
            changed[entry] = (-1, 97, 2**31 - 1)[wild]
            refused += message(number, changed) is not None
    assert refused > 40
    assert b"bad arguments" in _call(native, inputs[:-1], [], ctypes.c_bool())


def test_weights_that_are_not_finite_still_give_states(native):
    small = map(oracle.example, ("categorical", "sparse"))
    for machine in (*small, only_categorical(), with_hubs(20, "unit")):
        for value in (np.nan, np.inf):
            broken = machine.with_params(
                jax.tree.map(lambda x, v=value: np.full(x.shape, v), machine.params)
            )
            assert np.isin(run(broken, [1, np.nan] * 5, 33, keep_best=True).states, (0, 1)).all()


ENDLESS_RUN = """
import jax, numpy as np, bmjax
from bmjax.kernels.native import back_end
call, machine = back_end._call, bmjax.lattice([300, 300])
back_end._call = lambda *arguments: print(flush=True) or call(*arguments)
bmjax.anneal(jax.random.key(0), machine, np.ones(10**7), chains=1000)
"""


def test_ctrl_c_ends_a_run_that_would_take_days():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", ENDLESS_RUN], **pipes) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


def test_without_the_kernels_jax_samples_and_says_so_once(monkeypatch, caplog):
    monkeypatch.delenv("BMJAX_KERNEL", raising=False)
    assert kernels.back_end() == library.usable()[-1]
    monkeypatch.setattr(library, "usable", tuple)
    choice._warn_once_of_missing_kernels.cache_clear()
    with caplog.at_level(logging.WARNING):
        assert kernels.back_end() == kernels.back_end() == "jax"
    assert caplog.text.count("C++17 compiler") == 1
    for requested, cause in (("native", "were not built"), ("cuda", "must be one of jax, native")):
        monkeypatch.setenv("BMJAX_KERNEL", requested)
        with pytest.raises(ValueError, match=cause):
            kernels.back_end()
