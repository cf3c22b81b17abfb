"""What a sampler records as it runs: quantities that the kernel measures, or a user's function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from bmjax import checks
from bmjax.kernels import Run
from bmjax.machine import Layout, scales

QUANTITIES = ("energy", "magnetisation", "overlap")  # In the order of `Run.measured`.
Observe = Callable[[Array], Any] | str | Sequence[str] | None


@dataclass(frozen=True)
class _TracedFunction:
    """A traced function as a key of JAX's cache: two are equal if their jaxprs print alike."""

    function: Callable
    text: str
    jaxpr: Any = field(compare=False)
    result_tree: Any = field(compare=False)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Observer:
    """The `names` of quantities, or a function with the `arrays` that it closes over as leaves.

    The function is traced anew for each run. If it were a static argument, JAX would go on using
    the first values of a notebook's variables.
    """

    arrays: list[Array]
    traced: _TracedFunction | None = field(metadata={"static": True})
    every: int = field(metadata={"static": True})  # It is 0 if nothing is observed.
    names: str | tuple[str, ...] = field(default=(), metadata={"static": True})

    @classmethod
    def of(
        cls, observe: Observe, every: int, layout: Layout, cycles: int, chains: int
    ) -> "Observer":
        """The observer for a user's arguments, once they are checked."""
        every = checks.count(every, "every")
        if observe is None:
            return cls([], None, 0)
        if every > cycles:
            raise ValueError(f"every={every} leaves nothing to observe in {cycles} cycles")
        if not callable(observe):
            return cls([], None, every, _checked_names(observe, layout, chains))
        state = jax.ShapeDtypeStruct((layout.state_size,), jnp.float32)
        try:
            closed, shapes = jax.make_jaxpr(
                lambda state: observe(scales.unstandardize(layout, state)), return_shape=True
            )(state)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise ValueError(
                "observe is compiled: write it with jax.numpy, and no branch on the state"
            ) from error
        result_tree = jax.tree.structure(shapes)
        traced = _TracedFunction(observe, str(closed.jaxpr), closed.jaxpr, result_tree)
        return cls(list(closed.consts), traced, every)

    @property
    def needs_order(self) -> bool:
        """Whether the kernel must measure more than the energy."""
        return self.names not in ((), "energy", ("energy",))

    def __call__(self, states: Array) -> Any:
        """Apply the function to standardised `states` (..., units)."""
        assert self.traced is not None
        if states.ndim > 1:
            return jax.vmap(self)(states)
        leaves = jax.core.eval_jaxpr(self.traced.jaxpr, self.arrays, states)
        return self.traced.result_tree.unflatten(leaves)

    def select(self, measured: Array | None) -> Any:
        """The named quantities, from those (chains, ..., quantities) that the kernel measured."""

        def quantity(name: str) -> Array:
            assert measured is not None
            column = QUANTITIES.index(name.replace("z", "s"))
            return measured[:: 2 if name == "overlap" else 1, ..., column]

        if isinstance(self.names, str):
            return quantity(self.names)
        return {name: quantity(name) for name in self.names} or None


def _checked_names(observe: Any, layout: Layout, chains: int) -> str | tuple[str, ...]:
    is_several = isinstance(observe, list | tuple) and len(observe) > 0
    names = tuple(observe) if is_several else (observe,)
    for name in names:
        if not isinstance(name, str) or name.replace("z", "s") not in QUANTITIES:
            raise ValueError(
                f"observe must be a function of one chain's state, or some of {QUANTITIES},"
                f" got {name!r}"
            )
        if name != "energy" and (len(set(layout.widths)) > 1 or not layout.is_discrete):
            raise ValueError(f"the {name} needs units that are all binary, or all of q values")
    if "overlap" in names and chains % 2:
        raise ValueError(f"an overlap is between a pair of chains, and there are {chains}")
    return names if is_several else observe


def run_observed(
    run_part: Callable[[Any, Run, Any, int], tuple[Any, Run]],
    memories: Any,
    start: Run,
    cycles: int,
    observer: Observer,
) -> tuple[Run, Any]:
    """Run `cycles` cycles, in parts if the observer's function must see the states between them.

    `run_part(memories, run so far, first cycle, length)` gives the next memories and that part's
    run. This gives the whole run, and the function's records (chains, records, ...) or None.
    """
    if observer.traced is None:
        return run_part(memories, start, 0, cycles)[1], None

    def advance(carry: tuple[Any, Run], first: Any, length: int) -> tuple[tuple[Any, Run], Run]:
        old = carry[1]
        memories, end = run_part(*carry, first, length)
        new = old._replace(states=end.states, tallies=end.tallies)
        if old.best_states is not None:
            is_lower = (end.best_energies < old.best_energies)[:, None]
            new = new._replace(
                best_states=jnp.where(is_lower, end.best_states, old.best_states),
                best_energies=jnp.minimum(end.best_energies, old.best_energies),
            )
        return (memories, new), Run(None, history=end.history, measured=end.measured)

    def advance_and_observe(carry: tuple[Any, Run], first: Array) -> tuple[tuple, tuple]:
        carry, records = advance(carry, first, observer.every)
        return carry, (records, observer(carry[1].states))

    firsts = observer.every * jnp.arange(cycles // observer.every, dtype=jnp.int32)
    carry, outputs = lax.scan(advance_and_observe, (memories, start), firsts)
    records, observed = jax.tree.map(lambda array: jnp.swapaxes(array, 0, 1), outputs)
    history, measured = (
        None if array is None else array.reshape(len(array), -1, *array.shape[3:])
        for array in (records.history, records.measured)
    )
    if rest := cycles % observer.every:
        carry, records = advance(carry, cycles - rest, rest)
        history = None if history is None else jnp.hstack([history, records.history])
    return carry[1]._replace(history=history, measured=measured), observed
