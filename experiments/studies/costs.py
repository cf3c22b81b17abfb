"""What each way of learning costs."""

from dataclasses import replace
from typing import Any

import numpy as np

from bmjax import exact
from bmjax.learning import replicas
from bmjax.learning.driver import Callback, Progress

from ..config import Config, Learning
from ..reports.progress import with_progress
from ..run.assembly import assemble

CURVE_POINTS = 25  # They are spaced logarithmically, as the figure's axis of time is.


def estimators(config: Config, compared: dict[str, Learning]) -> list[dict[str, Any]]:
    """Exact KL against the time spent learning, without compiling. Replicas run one by one."""
    rows = []
    for name, learning in with_progress("learning", compared.items()):
        assembly = assemble(config.model_copy(update={"learning": learning}))
        train, start = assembly.dataset.train, assembly.start()
        steps = np.unique(np.geomspace(1, max(1, start.steps), CURVE_POINTS).round().astype(int))
        for replica, state in enumerate(start.state.replicas()):
            history: list[Progress] = []
            warm_start = replicas.warm_up(assembly.trainer, replace(start, state=state))
            assembly.trainer.run(warm_start, [Callback(history.append, steps.tolist())])
            history += history[-1:] * (len(steps) - len(history))  # The run may have ended early.
            for progress in history:
                kl = float(exact.kl_divergence(progress.state.learned, train))
                rows.append(
                    {"estimator": name, "replica": replica, "step": int(progress.state.step)}
                    | {"seconds": progress.seconds, "kl": kl, "data_sha256": assembly.data_hash()}
                )
    return rows
