"""The protocol of a back end, and the values that pass between it and the contract."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import jax
from jax import Array

from bmjax.machine import Group, Machine

UPDATES = ("gibbs", "metropolis", "cluster", "houdayer")
CLUSTER_UPDATES = UPDATES[2:]


def work_per_cycle(machine: Machine) -> int:
    """The weights that one chain visits in a cycle. A unit's noise costs about as much as 20."""
    weight_count = sum(block.size for block in machine.params.weights.values())
    members = 0 if machine.terms is None else len(machine.terms.entries)
    return weight_count + 4 * members + 20 * machine.layout.state_size


class BackEnd(Protocol):
    """An implementation of the sampling guarantees that `contract.py` states.

    A `Plan` holds its back end as static data, so it must be hashable and equal by value.
    """

    runs_eagerly: ClassVar[bool]  # Whether `run` on concrete arrays needs no compiling.
    prefers_folded: ClassVar[bool]  # Whether a Potts model learns faster folded: see `folding`.

    @property
    def name(self) -> str:
        """The value of BMJAX_KERNEL that selects it."""

    def prepare(self, machine: Machine, order: str) -> "Plan":
        """Lay the weights out for this order of updates."""

    def run(self, options: "Options", plan: "Plan", chains: "Chains") -> "Run":
        """Run one device's chains. All their units are discrete, and all their values 0 or 1.

        `options.energies` is set only in an eager run.
        """

    def state_product(self, states: Array, matrix: Array, transposed: tuple[bool, bool]) -> Array:
        """states @ matrix, with each factor `transposed` or not. Many of `states` are zeros."""

    def folded_counts(self, group: Group, states: Array, row_weights: Array) -> Array:
        """Σ_r weight_r s_ri s_rj over one-hot `states` (rows, the group's entries), folded."""

    def threads(self) -> int:
        """How many threads share one device's chains."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plan:
    """A machine, with its weights as a back end has laid them out for one order of updates."""

    machine: Machine
    tables: Any  # A pytree that only the back end reads.
    order: str = field(metadata={"static": True})
    back_end: BackEnd = field(metadata={"static": True})

    @property
    def machine_axes(self) -> Any:
        """The machine's `in_axes` over chains: 0 for biases with a row per chain, else None."""
        biases = {
            name: 0 if bias.ndim == 2 else None for name, bias in self.machine.params.biases.items()
        }
        unmapped = jax.tree.map(lambda leaf: None, self.machine)
        return unmapped.with_params(unmapped.params._replace(biases=biases))


class Options(NamedTuple):
    """The static arguments of a run."""

    update: str
    moving: tuple[str, ...]  # The groups that a sequential cycle updates, in turn.
    chains: int  # The number of chains on all devices together.
    energies: bool
    history: bool
    keep_best: bool
    max_repeats: int | None = None  # If it is known, the loop over repeats has this length.
    may_round: bool = False
    has_one_key: bool = False  # Whether the chains differ only in their numbers under one key.
    rungs: int = 1
    every: int = 0
    order_too: bool = False

    @property
    def quantities(self) -> int:
        """How many numbers a measurement gives for each chain."""
        return 3 if self.order_too else 1

    @property
    def bundle(self) -> int:
        """The chains that must stay together: a ladder, or two if they are compared or crossed."""
        return self.rungs * (2 if self.order_too or self.update == "houdayer" else 1)


class Chains(NamedTuple):
    """The arrays of a run. A clamp or temperatures with one axis serve all the chains."""

    seeds: Any  # (chains, 3) uint32: a key's two words, and the chain's number under that key.
    states: Any  # (chains, units), or None to start at random.
    clamp: Any
    temperatures: Any
    repeats: Any  # The number of cycles at each temperature, or None for one.
    part: Any = None  # In a longer run: the number of this first cycle, and that run's length.
    tallies: Any = None  # Those of the ladders in the part before.

    def axes(self, rungs: int = 1) -> Any:
        """The `in_axes` of these arrays over chains."""
        clamp = 0 if self.clamp.ndim == 2 else None
        temperatures = 0 if self.temperatures.ndim == 2 and rungs == 1 else None
        return Chains(0, 0, clamp, temperatures, None, None, 0)


class Run(NamedTuple):
    """The end of a run. What was not asked for is None."""

    states: Any  # (chains, units)
    energies: Any = None
    history: Any = None  # (chains, temperatures), or of each ladder's coldest rung.
    best_states: Any = None
    best_energies: Any = None
    measured: Any = None  # (chains, measurements, quantities)
    tallies: Any = None  # (chains, 3): see `stepwise.Tallies`.
