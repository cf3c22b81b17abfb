"""A run's whole state on disk. The checkpoint before the latest is kept as well."""

import os
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp

from bmjax.io import archives
from bmjax.learning import replicas
from bmjax.learning.driver import Progress

from ..folders import schemas
from ..messages import warn

FORMAT_VERSION = 2  # From format 2 on, a Potts model's arrays may be folded.
LATEST, PREVIOUS, NEXT = "checkpoint.npz", "checkpoint.previous.npz", "checkpoint.next.npz"


def save(folder: Path, progress: Progress) -> None:
    header = {"step": progress.step, "seconds": progress.seconds}
    arrays = {
        _array_name(path): jax.random.key_data(leaf) if _is_key(leaf) else leaf
        for path, leaf in jax.tree.leaves_with_path(progress.state)
    }
    archives.write(folder / NEXT, FORMAT_VERSION, header, arrays)
    if (folder / LATEST).exists():
        os.replace(folder / LATEST, folder / PREVIOUS)
    os.replace(folder / NEXT, folder / LATEST)


def restore(folder: Path, template: Progress) -> Progress | None:
    """The last good checkpoint in the shape of `template`, or None if there has been none."""
    latest, previous = folder / LATEST, folder / PREVIOUS
    if not latest.exists():
        return _read(previous, template) if previous.exists() else None
    try:
        return _read(latest, template)
    except ValueError as error:
        if not previous.exists():
            raise ValueError(f"{error}; delete it to start the run again") from error
        restored = _read(previous, template)
        warn(f"{error}; going on from {PREVIOUS}")
        os.replace(latest, folder / "checkpoint.damaged.npz")
        return restored


def _read(path: Path, template: Progress) -> Progress:
    """Each array is found by its path in the state, and must have its shape in `template`."""
    with archives.reading(path, "checkpoint", FORMAT_VERSION) as (header, arrays):

        def read_leaf(path: tuple, leaf: jax.Array) -> jax.Array:
            is_in_plan = "plan" in (getattr(key, "name", None) for key in path[-6:])
            if is_in_plan and "/edges/" in _array_name(path):
                return leaf  # A kernel's plan follows from the edges, and may differ by back end.
            array = jnp.asarray(arrays[_array_name(path)])
            if _is_key(leaf):
                array = jax.random.wrap_key_data(array, impl=jax.random.key_impl(leaf))
            if array.shape != leaf.shape:
                array = replicas.refold(template.state, _array_name(path[-1:]), array)
            if (array.shape, array.dtype) != (leaf.shape, leaf.dtype):
                raise ValueError(f"{_array_name(path)} does not fit the run's config")
            return array

        state = jax.tree.map_with_path(read_leaf, template.state)
        return replace(template, state=state, **dict(schemas.Checkpoint.model_validate(header)))


def _array_name(path: tuple) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _is_key(leaf: jax.Array) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
