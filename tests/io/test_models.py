import errno
import os

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bmjax

import oracle


def assert_same(first, second):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    jax.tree.map(np.testing.assert_array_equal, first, second)


@pytest.mark.parametrize("name", [*oracle.ARCHITECTURES, "ising"])
def test_a_machine_comes_back_whole(tmp_path, name):
    machine = oracle.spin_glass(5) if name == "ising" else oracle.example(name)
    bmjax.save(tmp_path / "modèle", machine)
    assert_same(bmjax.load(tmp_path / "modèle"), machine)


@given(st.data())
def test_damage_is_reported_or_harmless(tmp_path, data):
    machine, path = oracle.example("completion"), tmp_path / "model.npz"
    bmjax.save(path, machine)
    raw = bytearray(path.read_bytes())
    place = data.draw(st.integers(0, len(raw) - 1))
    raw[place] ^= 0xFF
    path.write_bytes(raw[:place] if data.draw(st.booleans()) else raw)
    try:
        loaded = bmjax.load(path)
    except ValueError as error:
        loaded = str(error)
    if isinstance(loaded, str):
        assert "damaged" in loaded
    else:
        assert_same(loaded, machine)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    np.savez(tmp_path / "model.npz", format_version=99)
    with pytest.raises(ValueError, match=r"format 99.*upgrade"):
        bmjax.load(tmp_path / "model.npz")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path, machine = tmp_path / "model.npz", oracle.example("completion")
    bmjax.save(path, machine)
    with pytest.raises(ValueError, match="finite"):
        bmjax.save(path, machine.rescaled(np.nan))

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*model\.npz"):
        bmjax.save(path, oracle.example("restricted"))
    assert_same(bmjax.load(path), machine)
    assert list(tmp_path.iterdir()) == [path]
