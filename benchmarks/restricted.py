"""An epoch of a 784 × 500 restricted machine, beside scikit-learn's `BernoulliRBM` and `rbms`.

"Plain" is scikit-learn's algorithm: persistent chains with one cycle, as many as the batch has
rows, and gradient descent. "Centred Adam" is the same with bmjax's default optimiser. `rbms`, if it
is installed, makes the plain step in PyTorch, without its logging. The rows are random, at the
density of MNIST, and the peers get them in float32. Every time is the better of two whole calls.
"""

import argparse
import timeit
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import jax
import numpy as np
import optax
from sklearn.neural_network import BernoulliRBM

import bmjax

VISIBLE, HIDDEN, RATE = 784, 500, 0.1


def bmjax_epoch(rows: np.ndarray, batch: int, plain: bool) -> Callable[[], object]:
    key = jax.random.key(0)
    return partial(
        bmjax.fit,
        key,
        bmjax.architectures.restricted(key, VISIBLE, HIDDEN, scale=0.01),
        rows,
        steps=len(rows) // batch,
        batch_size=batch,
        estimator=bmjax.estimators.persistent(batch, 1),
        optimizer=optax.sgd(RATE) if plain else None,
        centre=not plain,
    )


def sklearn_epoch(rows: np.ndarray, batch: int) -> Callable[[], object]:
    peer = BernoulliRBM(HIDDEN, learning_rate=RATE, batch_size=batch, n_iter=1, random_state=0)
    return partial(peer.fit, rows.astype(np.float32))


def rbms_epoch(rows: np.ndarray, batch: int) -> Callable[[], object]:
    import torch
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.training.pcd import fit_batch_pcd

    batches, weights = torch.from_numpy(rows.astype(np.float32)).split(batch), torch.ones(batch)

    @torch.no_grad()
    def epoch() -> None:
        peer = BBRBM(0.01 * torch.randn(VISIBLE, HIDDEN), torch.zeros(VISIBLE), torch.zeros(HIDDEN))
        chains = peer.init_chains(batch)
        optimizer = torch.optim.SGD(peer.parameters(), lr=RATE, maximize=True)
        for parameter in peer.parameters():
            parameter.grad = torch.zeros_like(parameter)
        for values in batches:
            chains, _ = fit_batch_pcd((values, weights), chains, peer, 1, 1.0, centered=False)
            optimizer.step()

    return epoch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=60_000, help="a multiple of every batch")
    parser.add_argument("--batches", type=int, nargs="+", default=[20, 100])
    options = parser.parse_args()
    rows = (np.random.default_rng(0).random((options.rows, VISIBLE)) < 0.13).astype(np.int8)
    peers = {"scikit-learn": sklearn_epoch} | ({"rbms": rbms_epoch} if find_spec("rbms") else {})
    print("| Batch | Plain, s | Centred Adam, s |", *(f"{name}, s | Ratio |" for name in peers))
    print("|---" * (3 + 2 * len(peers)) + "|")
    for batch in options.batches:
        epochs = [bmjax_epoch(rows, batch, plain) for plain in (True, False)]
        epochs += [peer(rows, batch) for peer in peers.values()]
        plain, adam, *others = (min(timeit.repeat(run, number=1, repeat=2)) for run in epochs)
        ratios = (f"{seconds:.2f} | {seconds / plain:.1f} |" for seconds in others)
        print(f"| {batch} | {plain:.2f} | {adam:.2f} |", *ratios, flush=True)


if __name__ == "__main__":
    main()
