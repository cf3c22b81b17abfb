"""Config keys and their values, as a reader of a figure or a table would say them."""

import os
from collections.abc import Iterable

KEYS = {
    "architecture.hidden": "Hidden units",
    "learning": "Learning method",
    "learning.rate": "Learning rate",
    "learning.steps": "Weight changes",
    "learning.l1": "L1 penalty",
    "learning.l2": "L2 penalty",
    "dataset.train": "Training data",
}
VALUES = {"semi_restricted": "semi-restricted", "input_output": "input-output"}


def of_key(key: str) -> str:
    return KEYS.get(key) or key.rpartition(".")[2].replace("_", " ").capitalize()


def of_values(key: str, values: Iterable[str]) -> dict[str, str]:
    """An option of a config group is spelled as words, and paths lose the folder they share."""
    values = list(values)
    if "." not in key and key != "init":
        return {value: VALUES.get(value, value.replace("_", " ")) for value in values}
    shared = len(os.path.commonprefix(values).rpartition("/")[0])  # noqa: RUF071
    return {value: value[shared:].lstrip("/") for value in values}
