"""Moves: what `anneal` and `temper` do in a cycle. It may be a user's, or several in turn."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmjax import kernels
from bmjax.kernels import Plan, Run
from bmjax.machine import Layout, Machine, scales
from bmjax.machine.clamps import Clamp, ClampArray


class Move(NamedTuple):
    """A transition of one chain, for `update=` in `anneal` and `temper`. A step counts as a cycle.

    A step must leave exp(-E / T) invariant and the clamped units as they are: nothing checks this.
    Both functions are compiled, and vmapped over the chains. They may call `bmjax.energy`,
    `bmjax.cycle` and other moves. As under `jax.jit`, they read outer variables only once.

    Attributes:
        init: `init(key, machine, state)` gives the chain's memory: any pytree of arrays, or None.
            In `temper` a memory stays on its rung when states swap, so it must not cache the state.
        step: `step(key, memory, machine, state, temperature, known)` gives the next memory and
            state. `state` is (units,) in the data's units, and `known` is a `Clamp` of that shape.

    >>> def step(key, memory, machine, state, temperature, known):
    ...     return memory, bmjax.cycle(key, machine, state, temperature, known=known)
    >>> move = bmjax.Move(lambda key, machine, state: None, step)
    >>> print(bmjax.anneal(key, machine, [2, 1, 0], known=[1, np.nan], update=move).states[0])
    [1. 1.]
    """

    init: Callable[[Array, Machine, Array], Any]
    step: Callable[[Array, Any, Machine, Array, Array, Clamp], tuple[Any, Array]]


Update = str | Move | Sequence[str | Move]


class _BatchedMove(NamedTuple):
    """A `Move` as the samplers call it: on a plain machine, and all chains' standardised states."""

    move: Move
    layout: Layout  # It has the Gaussian units' scales, which the plain machine lacks.

    def init(self, key: Array, machine: Machine, states: Array) -> Any:
        keys, states = jax.random.split(key, len(states)), scales.unstandardize(self.layout, states)
        init = jax.vmap(self.move.init, (0, None, 0))
        return init(keys, replace(machine, layout=self.layout), states)

    def step(
        self,
        key: Array,
        memories: Any,
        machine: Machine,
        states: Array,
        temperatures: Array,
        clamp: ClampArray,
    ) -> tuple[Any, Array]:
        """`states` and `clamp` are (chains, units). `temperatures` are (chains,) or a scalar."""
        layout, machine = self.layout, replace(machine, layout=self.layout)

        def step_chain(
            key: Array, memory: Any, state: Array, temperature: Array, clamp: ClampArray
        ) -> tuple[Any, Array]:
            known = Clamp(scales.unstandardize(layout, clamp.values.astype("f")), clamp.mask)
            state = scales.unstandardize(layout, state)
            result = self.move.step(key, memory, machine, state, temperature, known)
            is_pair = isinstance(result, tuple) and len(result) == 2
            if not is_pair or jnp.shape(result[1]) != state.shape:
                raise ValueError(
                    f"a Move's step must return its memory, and a state of shape {state.shape}"
                )
            return result[0], scales.standardize(layout, result[1]).astype(jnp.float32)

        step = jax.vmap(step_chain, (0, 0, 0, 0 if temperatures.ndim else None, 0))
        keys = jax.random.split(key, len(states))
        return lax.stop_gradient(step(keys, memories, states, temperatures, clamp))


class Cycle(NamedTuple):
    """The moves of one cycle, in turn: names of the kernel's updates, and users' moves."""

    moves: tuple[str | _BatchedMove, ...]
    order: str

    @classmethod
    def checked(cls, update: Update, order: str, layout: Layout, chains: int) -> "Cycle":
        is_several = isinstance(update, list | tuple) and not isinstance(update, Move)
        moves: Any = tuple(update) if is_several and update else (update,)
        for move in moves:
            if isinstance(move, Move):
                if not all(map(callable, move)):
                    raise ValueError(f"a Move's init and step must both be functions, got {move!r}")
            elif not isinstance(move, str) or move not in kernels.UPDATES:
                raise ValueError(
                    f"update must be one of {kernels.UPDATES} or a bmjax.Move, or a list of those,"
                    f" got {move!r}"
                )
        if order != "sequential" and all(isinstance(move, Move) for move in moves):
            raise ValueError(
                "order cannot be set beside a Move: pass it to bmjax.cycle in the step"
            )
        if all(move == "houdayer" for move in moves):
            raise ValueError(
                "Houdayer's move alone cannot reach equilibrium: use update=['gibbs', 'houdayer']"
            )
        if "houdayer" in moves and chains % 2:
            raise ValueError(f"Houdayer's move is for pairs of chains, and there are {chains}")
        return cls(
            tuple(x if isinstance(x, str) else _BatchedMove(x, layout) for x in moves), order
        )

    @property
    def is_in_kernel(self) -> bool:
        """Whether one call of the kernel can make many such cycles."""
        return len(self.moves) == 1 and isinstance(self.moves[0], str)

    def init(self, key: Array, machine: Machine, states: Array) -> tuple:
        """The memories of the moves."""
        return tuple(
            None
            if isinstance(move, str)
            else move.init(jax.random.fold_in(key, k), machine, states)
            for k, move in enumerate(self.moves)
        )

    def run(
        self,
        memories: tuple,
        plan: Plan,
        key: Array,
        states: Any,
        clamp: ClampArray,
        temperatures: Array,
        **options: Any,
    ) -> tuple[tuple, Run]:
        """`kernels.run` with these cycles. It gives the moves' next memories too."""
        arrays = plan, key, states, clamp, temperatures
        if self.is_in_kernel:
            return memories, kernels.run(*arrays, update=str(self.moves[0]), **options)
        clamp, rungs = clamp.broadcast_to(states.shape), options.get("rungs", 1)

        def step(memories: tuple, states: Array, temperatures: Array, number: Array) -> tuple:
            keys = jax.random.split(jax.random.fold_in(key, number), len(self.moves))
            new_memories = []
            for move_key, move, memory in zip(keys, self.moves, memories, strict=True):
                arrays = states, temperatures, clamp
                if isinstance(move, str):
                    states = _kernel_cycle(move_key, move, plan, rungs, *arrays)
                else:
                    memory, states = move.step(move_key, memory, plan.machine, *arrays)
                new_memories.append(memory)
            return tuple(new_memories), states

        return kernels.run_steps(step, memories, *arrays, **options)


def _kernel_cycle(
    key: Array,
    update: str,
    plan: Plan,
    rungs: int,
    states: Array,
    temperatures: Array,
    clamp: ClampArray,
) -> Array:
    """One cycle of the kernel. Houdayer's move pairs the same rung of neighbouring ladders."""
    if update != "houdayer" or rungs == 1:
        return kernels.run(plan, key, states, clamp, temperatures[..., None], update=update).states
    rows = np.arange(len(states)).reshape(-1, 2, rungs).swapaxes(1, 2).ravel()
    moved = _kernel_cycle(key, update, plan, 1, states[rows], temperatures[rows], clamp[rows])
    return moved[np.argsort(rows)]
