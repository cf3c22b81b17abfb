"""Weights that keep closely related sequences from counting many times."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from tqdm.auto import tqdm

from bmjax import checks, devices
from bmjax.families.alignments import Alignment

BLOCK_SEQUENCES = 2048  # The distances between two such blocks take 16 MiB.
HELD_OUT_SHARE, MAX_HELD_OUT = 0.1, 500  # Each held-out row is compared with all the others.
BAR = "{l_bar}{bar}| [{elapsed}<{remaining}]"


def sequence_weights(
    alignment: Alignment,
    identity: float = 0.8,
    *,
    progress: bool | Callable[[float], object] = False,
) -> np.ndarray:
    """1 over the number of sequences, itself included, that are at least so identical to each.

    This is the reweighting of Morcos et al. (2011). The sum is the effective number of sequences.
    `progress` shows a bar, or is a function that is told the share of the work that is done.

    >>> _ = Path("three.fasta").write_text(">a\\nACGUA\\n>b\\nACGUC\\n>c\\nGGGGG\\n")
    >>> bmjax.families.sequence_weights(bmjax.families.read("three.fasta")).tolist()
    [0.5, 0.5, 1.0]
    """
    checks.require_concrete(identity=identity)
    if not 0 < identity <= 1:
        raise ValueError(f"identity must be above 0 and at most 1, got {identity}")
    unique, inverse, repeats = np.unique(
        alignment.symbols, axis=0, return_inverse=True, return_counts=True
    )
    count, columns = unique.shape
    bits = (len(alignment.alphabet) - 1).bit_length()
    size = min(BLOCK_SEQUENCES, 1 << (count - 1).bit_length())
    # Bit k of 32 columns stands in one word, so that a few instructions compare them all.
    padded = np.pad(unique, ((0, -count % size), (0, -columns % 32)))
    planes = np.stack([np.packbits(padded >> k & 1, axis=1).view(np.uint32).T for k in range(bits)])
    blocks = jax.device_put(np.split(planes, len(padded) // size, axis=-1))
    copies = np.pad(repeats, (0, -count % size)).astype(np.int32).reshape(-1, size)
    radius = np.int32(_radius(columns, identity))
    neighbours = np.zeros_like(copies)
    with tqdm(desc="weighting", total=1, bar_format=BAR, disable=progress is not True) as bar:
        report = progress if callable(progress) else lambda share: bar.update(share - bar.n)
        for i, block in enumerate(blocks):
            earlier = range(i + 1)
            counts = [_count_near(block, blocks[j], copies[i], copies[j], radius) for j in earlier]
            for_block, for_others = np.swapaxes(jax.device_get(counts), 0, 1)
            neighbours[i] += for_block.sum(axis=0)
            neighbours[:i] += for_others[:i]
            report(((i + 1) / len(blocks)) ** 2)
    return 1 / neighbours.ravel()[inverse.ravel()]


def hold_out_clusters(
    alignment: Alignment, weights: np.ndarray, identity: float = 0.8
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to learn from, and one row from each of a tenth of the clusters to validate on.

    The close relatives of a held-out row are in neither, since they would reward memorising.
    """
    symbols, radius = alignment.symbols, _radius(alignment.width, identity)
    # With exponential waiting times, the rows arrive in proportion to their weights.
    arrivals = np.random.default_rng(0).exponential(size=len(weights)) / weights.clip(1e-30)
    is_training, held_out = np.ones(len(weights), bool), []
    for row in np.argsort(arrivals):
        if is_training[row]:
            held_out.append(row)
            is_training &= (symbols != symbols[row]).sum(axis=1) > radius
            is_enough = weights[~is_training].sum() >= HELD_OUT_SHARE * weights.sum()
            if is_enough or len(held_out) == MAX_HELD_OUT:
                break
    if not is_training.any():
        raise ValueError("the sequences are all close relatives, so no cluster can be held out")
    return np.flatnonzero(is_training), np.array(held_out)


def _radius(columns: int, identity: float) -> int:
    """The most columns in which two sequences with this identity differ."""
    return columns - math.ceil(identity * columns - 1e-9)


@devices.program
def _count_near(
    first: Array, second: Array, first_copies: Array, second_copies: Array, radius: Array
) -> tuple[Array, Array]:
    """For each sequence of two blocks, how many in the other are within Hamming distance `radius`.

    A block is (bits, words, sequences), and each sequence counts as often as it has copies.
    """
    distances: Any = 0
    for word in range(first.shape[1]):
        mismatches = 0
        for first_plane, second_plane in zip(first[:, word], second[:, word], strict=True):
            mismatches |= first_plane[:, None] ^ second_plane
        distances += lax.population_count(mismatches).astype(jnp.int32)
    near = distances <= radius
    return jnp.sum(near * second_copies, axis=1), jnp.sum(near * first_copies[:, None], axis=0)
