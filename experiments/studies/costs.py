"""What each way of learning costs."""

import time
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from bmjax.exact.likelihood import likelihood

from ..config import Config, Learning
from ..run.assembly import assemble, replica

POINTS = 25


def estimators(config: Config, compared: dict[str, Learning]) -> list[dict[str, Any]]:
    """Exact KL against the time spent learning, compiling apart. Replicas run one by one."""
    rows = []
    for name, learning in tqdm(compared.items(), desc="learning", unit="estimator"):
        assembly = assemble(config.model_copy(update={"learning": learning}))
        train, first = likelihood(assembly.layout, assembly.rows["train"]), assembly.first_state()
        marks = np.unique(np.geomspace(1, max(1, learning.steps), POINTS).round().astype(int))
        for number in range(config.replicas):
            states = jax.tree.map(lambda leaf, k=number: leaf[k : k + 1], first)
            states, seconds = jax.block_until_ready(assembly.advance(states, 0)), 0.0
            for mark in marks.tolist():
                began = time.perf_counter()
                states = jax.block_until_ready(assembly.advance(states, mark))
                seconds += time.perf_counter() - began
                kl = float(train.kl(replica(states, 0).learned))
                rows.append(
                    {"estimator": name, "replica": number, "step": int(states.step[0])}
                    | {"seconds": seconds, "kl": kl, "data_sha256": assembly.data_hash()}
                )
    return rows
