"""The field's own words for config keys and their values, in tables and figures."""

import os
from collections.abc import Iterable

KEY_LABELS = {
    "architecture": "Model",
    "architecture.hidden": "Hidden units",
    "dataset": "Data",
    "dataset.train": "Training data",
    "estimator": "Method",
    "learning": "Method",
    "learning.batch_size": "Minibatch size",
    "learning.centre": "Centring",
    "learning.decay": "Learning-rate schedule",
    "learning.estimator.chains": "Markov chains",
    "learning.estimator.cycles": "Gibbs sweeps per step, k",
    "learning.estimator.hottest": "Highest temperature",
    "learning.estimator.rungs": "Temperatures",
    "learning.l1": "L1 penalty",
    "learning.l2": "L2 penalty",
    "learning.rate": "Learning rate",
    "learning.start": "Initialisation",
    "learning.steps": "Gradient steps",
    "learning.weight_prior": "Prior SD of the weights",
    "schedule": "Annealing schedule",
}
METHODS = {
    "ackley1985": "Ackley et al. (1985)",
    "automatic": "bmjax default",
    "classic": "Simulated annealing",
    "classic_to_equilibrium": "Annealing to equilibrium",
    "contrastive": "CD",
    "dca": "bmDCA",
    "exact": "Exact gradient",
    "mean_field": "Mean-field PCD",
    "persistent": "PCD",
    "tempered": "Parallel tempering",
}
OPTION_LABELS = {
    "architecture": {
        "completion": "Fully connected",
        "deep": "DBM",
        "input_output": "Conditional",
        "restricted": "RBM",
        "semi_restricted": "Semi-restricted",
    },
    "dataset": {"baudio": "Audio", "dna": "DNA", "mnist": "MNIST", "nltcs": "NLTCS"},
    "estimator": METHODS,
    "learning": METHODS,
}
FAILURE_LABELS = {
    "failed": "ended in an error",
    "unfinished": "did not finish",
    "worse_than_independent": "ended worse than independent units",
    "worse_than_start": "ended worse than at the start",
}


def key_label(key: str) -> str:
    return KEY_LABELS.get(key) or key.rpartition(".")[2].replace("_", " ").capitalize()


def value_labels(key: str, values: Iterable[str]) -> dict[str, str]:
    """An option of a config group is spelled as words, and paths lose the folder they share."""
    values = list(values)
    if "." not in key and key != "init":
        words = {value: (value[:1].upper() + value[1:]).replace("_", " ") for value in values}
        return {value: OPTION_LABELS.get(key, {}).get(value, words[value]) for value in values}
    folder_length = len(os.path.commonprefix(values).rpartition("/")[0])  # noqa: RUF071
    return {value: value[folder_length:].lstrip("/") for value in values}
