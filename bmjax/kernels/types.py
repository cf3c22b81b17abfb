"""What passes between the kernel contract and its back ends."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
from jax import Array

from bmjax.machine import Machine


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plan:
    """A machine, with its weights as a back end has laid them out for one order of updates."""

    machine: Machine
    tables: Any  # a pytree that only the back end reads
    order: str = field(metadata={"static": True})

    @property
    def machine_axes(self) -> Any:
        """The `in_axes` of the machine over chains, which may each have their own biases."""
        biases = {
            n: 0 if bias.ndim == 2 else None for n, bias in self.machine.params.biases.items()
        }
        shared = jax.tree.map(lambda leaf: None, self.machine)
        return shared.with_params(shared.params._replace(biases=biases))


class Cost(NamedTuple):
    """What a search's plan takes for one chain."""

    path: str  # "dense" or "sparse"
    nanoseconds: float  # for a cycle on one core of a CPU, roughly
    size: int  # the numbers that it holds


class Options(NamedTuple):
    """The static arguments of a run."""

    update: str
    moving: tuple[str, ...]  # the groups that a sequential cycle updates, in turn
    history: bool
    keep_best: bool


class Run(NamedTuple):
    """The end of a run. What was not asked for is None."""

    states: Array  # (chains, units)
    history: Array | None = None  # (chains, temperatures)
    best_states: Array | None = None
    best_energies: Array | None = None
