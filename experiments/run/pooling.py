"""One line of metrics, or one summary, for all the replicas of a run."""

from typing import Any

import numpy as np

from bmjax.learning.replicas import round_to_float32

from ..folders.run_folder import Metrics

QUANTILES = {"min": 0, "q25": 0.25, "q75": 0.75, "max": 1}


def medians(lines: list[Metrics]) -> Metrics:
    """One line of medians over the replicas. For `success` it has the share that succeed."""
    middle = {
        name: round_to_float32(np.mean(values) if name == "success" else np.median(values))
        for name, values in _numeric_columns(lines).items()
    }
    return lines[0] | middle | {"step": max(line["step"] for line in lines)}


def summary(finals: list[Metrics]) -> dict[str, Any]:
    """Medians under the usual names, then the spread, then every replica's own figures."""
    columns, statuses = _numeric_columns(finals), [final["status"] for final in finals]
    has_failed = np.isin(statuses, ("diverged", "worse_than_independent"))
    return {
        **{name: value for name, value in finals[0].items() if isinstance(value, str)},
        "status": "diverged" if "diverged" in statuses else max(statuses),
        **{name: float(np.median(columns[name])) for name in columns if name != "success"},
        "replicas": len(finals),
        "success_count": int(np.sum(~has_failed & (columns.get("success", 1) == 1))),
        "spread": {
            name: {k: float(np.quantile(values, q, method="nearest")) for k, q in QUANTILES.items()}
            for name, values in columns.items()
        },
        "by_replica": finals,
    }


def _numeric_columns(lines: list[Metrics]) -> dict[str, np.ndarray]:
    names = (name for name, value in lines[0].items() if not isinstance(value, str | list))
    return {name: np.array([line.get(name) for line in lines], float) for name in names}
