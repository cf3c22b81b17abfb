"""The `architecture` group. A component takes a key and the `Dataset`, and returns a machine."""

from jax import Array
from pydantic import NonNegativeFloat, NonNegativeInt

from bmjax import architectures
from bmjax.machine import Machine

from .datasets import Dataset


def completion(
    key: Array, dataset: Dataset, hidden: NonNegativeInt, scale: NonNegativeFloat
) -> Machine:
    return architectures.completion(key, dataset.width, hidden, scale=scale)


def restricted(
    key: Array, dataset: Dataset, hidden: NonNegativeInt, scale: NonNegativeFloat
) -> Machine:
    return architectures.restricted(key, dataset.width, hidden, scale=scale)


def encoder(
    key: Array, dataset: Dataset, hidden: NonNegativeInt, scale: NonNegativeFloat
) -> Machine:
    if dataset.width % 2:
        raise ValueError(f"an encoder needs an even number of columns, got {dataset.width}")
    return architectures.encoder(key, dataset.width // 2, hidden, scale=scale)


def input_output(
    key: Array,
    dataset: Dataset,
    hidden: NonNegativeInt,
    scale: NonNegativeFloat,
    spread: NonNegativeFloat,
) -> Machine:
    if dataset.inputs is None or dataset.inputs >= dataset.width:
        raise ValueError(
            f"input_output needs dataset.inputs=K, with K from 1 to {dataset.width - 1}: the first"
            " K columns are the inputs"
        )
    outputs = dataset.width - dataset.inputs
    return architectures.input_output(
        key, dataset.inputs, outputs, hidden, scale=scale, spread=spread
    )
