"""Paths: families of distributions f_β, from an easy one at β = 0 to a machine's at β = 1.

Parallel tempering and annealed importance sampling need only the two methods of `Path`.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmjax import kernels
from bmjax.kernels.types import Plan
from bmjax.machine import Machine, continuous, join, matmul, split, with_biases
from bmjax.machine.clamps import ClampArray
from bmjax.machine.energies import energy
from bmjax.sampling import mixtures
from bmjax.sampling.mixtures import Mixture, Reference

# The kernel takes a temperature, so β = 0 is run at this β. It scales a field of 100 to 1e-4.
MIN_BETA = 1e-6
KNOTS = 7  # The components' balance is set at this many even values of β, and is linear between.


class Path(Protocol):
    def step(self, key: Array, states: Array, betas: Array) -> tuple[Array, Any]:
        """Move each of `states` (chains, units) so as to leave f_β invariant, at that chain's β.

        It also gives the new states' terms: arrays over chains, which only `log_ratio` reads.
        """

    def log_ratio(self, terms: Any, betas: Array, new_betas: Array) -> Array:
        """log f(s) at each chain's new β, less that at its old one: (chains,)."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TemperaturePath:
    """f_β(s) = exp(-β E(s)). A step is `cycles` cycles under `clamp` (chains, units)."""

    plan: Plan
    clamp: ClampArray
    cycles: int = 1

    def step(self, key: Array, states: Array, betas: Array) -> tuple[Array, Array]:
        arrays = states, self.clamp, 1 / betas[:, None]
        end = kernels.run(self.plan, key, *arrays, repeats=self.cycles, history=True)
        return end.states, end.history[:, 0]

    def log_ratio(self, energies: Array, betas: Array, new_betas: Array) -> Array:
        return (betas - new_betas) * energies


class MixtureTerms(NamedTuple):
    energies: Array  # (chains,)
    log_joint: Array  # log q(s, z): (chains, components)


class MixturePath(NamedTuple):
    """f_β(s) = exp(-β E(s)) Σ_z q(s, z)^(1 - β) exp(b_z(β)), for a mixture q.

    Heat melts all the modes of a clustered machine at once, and few chains pass that point. Here
    every f_β has the mixture's modes, and at β = 0 a step is an independent draw among them
    (after Surjanovic, Syed, Bouchard-Côté and Campbell, 2022). f_0 is q, and f_1 is exp(-E).

    Half way, a component that fits its mode badly has far less weight than at either end, and no
    chain of a ladder would pass through it. The balance b makes up for that, and changes no answer.

    Each row of the clamp has its mixture. All rows have equally many chains, stored row by row.
    """

    machine: Machine
    reference: Reference  # Its arrays have a leading axis of rows.
    clamp: ClampArray  # (rows, state size)
    balance: Array  # (knots, components). It is 0 at the first knot.

    @classmethod
    def of(
        cls, machine: Machine, mixture: Mixture, clamp: ClampArray, balance: Array | None = None
    ) -> "MixturePath":
        """`mixture` has a leading axis of rows, as `clamp` has."""
        if balance is None:
            balance = jnp.zeros((KNOTS, mixture.weights.shape[1]), jnp.float32)
        reference = jax.vmap(partial(mixtures.reference, machine))(mixture, clamp)
        return cls(machine, reference, clamp, balance)

    def start(self, key: Array, components: Array) -> Array:
        """Draw independent states at β = 0, from these `components` (rows, chains of a row)."""
        fields, clamp = self._fields_of(components.ravel()), self._clamp_of_chains(components.size)
        return mixtures.draw_given_fields(key, self.machine, fields, clamp)

    def log_joint(self, states: Array) -> Array:
        by_row = states.reshape(len(self.clamp), -1, states.shape[-1])
        log_joint = jax.vmap(partial(mixtures.log_joint, self.machine))(self.reference, by_row)
        return log_joint.reshape(len(states), -1)

    def terms(self, states: Array) -> MixtureTerms:
        return MixtureTerms(energy(self.machine, states), self.log_joint(states))

    def component_logits(self, log_joint: Array, betas: Array) -> Array:
        """log P(z | s) at each chain's β, up to a constant: (chains, components)."""
        return (1 - betas[:, None]) * log_joint + matmul(knot_shares(betas), self.balance)

    def log_ratio(self, terms: MixtureTerms, betas: Array, new_betas: Array) -> Array:
        # It is written in differences, since float32 would lose a small step in large logarithms.
        rise, knot_changes = new_betas - betas, knot_shares(new_betas) - knot_shares(betas)
        changes = matmul(knot_changes, self.balance) - rise[:, None] * terms.log_joint
        posterior = jax.nn.log_softmax(self.component_logits(terms.log_joint, betas))
        # At β = 1 the sum over z is this constant, which is divided out so that f_1 is exp(-E).
        log_count = jax.nn.logsumexp(self.balance[-1])
        return jax.nn.logsumexp(posterior + changes, axis=-1) - rise * (terms.energies + log_count)

    def step(self, key: Array, states: Array, betas: Array) -> tuple[Array, MixtureTerms]:
        """Draw each chain's component given its state, and then run a cycle given the component."""
        component_key, key = jax.random.split(key)
        logits = self.component_logits(self.log_joint(states), betas)
        prior = self.reference.log_weights.repeat(len(states) // len(self.clamp), axis=0)
        logits = jnp.where(betas[:, None] > 0, logits, prior)
        fields = self._fields_of(jax.random.categorical(component_key, logits))
        states = self._cycle(key, states, betas[:, None], fields)
        return states, self.terms(states)

    def _fields_of(self, components: Array) -> Array:
        rows = np.arange(len(components), dtype=np.int32) * len(self.clamp) // len(components)
        return self.reference.fields[rows, components]

    def _clamp_of_chains(self, chains: int) -> ClampArray:
        rows = len(self.clamp)
        return self.clamp[0] if rows == 1 else self.clamp.repeat(chains // rows)

    def _cycle(self, key: Array, states: Array, betas: Array, fields: Array) -> Array:
        """Given its component, a chain is the machine at T = 1 / β with shifted biases."""
        machine, layout = self.machine, self.machine.layout
        clamp, temperatures = self._clamp_of_chains(len(states)), 1 / jnp.maximum(betas, MIN_BETA)
        shifts = split(layout, (temperatures - 1) * fields)
        biases = {name: bias + shifts[name] for name, bias in machine.params.biases.items()}
        plan = kernels.prepare(machine.with_params(machine.params._replace(biases=biases)))
        if not layout.continuous:
            return kernels.run(plan, key, states, clamp, temperatures).states
        real_key, key = jax.random.split(key)
        fields = betas * join(layout, machine.params.biases) + (1 - betas) * fields
        states = continuous.sample(real_key, with_biases(machine, fields), states, clamp, betas)
        if len(layout.continuous) == len(biases):
            return states
        held = jnp.broadcast_to(clamp.mask | layout.is_real, states.shape)
        arrays = states, ClampArray(states * held, held), temperatures
        return kernels.run(plan, key, *arrays, held=layout.continuous).states


def knot_shares(betas: Array) -> Array:
    """How much of each knot's value linear interpolation takes at each β: (chains, knots)."""
    return jnp.maximum(1 - abs(betas[:, None] * (KNOTS - 1) - np.arange(KNOTS, dtype="f")), 0)
