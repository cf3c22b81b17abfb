"""A user's function of one chain's state, which a sampler records as it runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from bmjax import checks
from bmjax.machine import Layout, scales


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
    """The function, traced anew for each run, with the `arrays` that it closes over as leaves.

    If it were a static argument, JAX would go on using the first values of a notebook's variables.
    """

    arrays: list[Array]
    traced: _TracedFunction = field(metadata={"static": True})
    every: int = field(metadata={"static": True})

    @classmethod
    def of(
        cls, observe: Callable | None, every: int, layout: Layout, cycles: int
    ) -> "Observer | None":
        """The observer for a user's arguments, once they are checked. No function gives None."""
        every = checks.count(every, "every")
        if observe is None:
            return None
        if not callable(observe):
            raise ValueError(f"observe must be a function of one chain's state, got {observe!r}")
        if every > cycles:
            raise ValueError(f"every={every} leaves nothing to observe in {cycles} cycles")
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

    def __call__(self, states: Array) -> Any:
        """Apply the function to standardised `states` (..., units)."""
        if states.ndim > 1:
            return jax.vmap(self)(states)
        leaves = jax.core.eval_jaxpr(self.traced.jaxpr, self.arrays, states)
        return self.traced.result_tree.unflatten(leaves)


def run_in_parts(
    run_part: Callable[[Any, int], tuple[Any, Any]],
    start: Any,
    cycles: int,
    observer: Observer | None,
) -> tuple[Any, Any, Any]:
    """Run `cycles` cycles, pausing for the observer to see the carry's `.states`.

    `run_part(carry, length)` gives the next carry, and the energies (length, chains) or None. This
    gives the last carry, the energies (chains, cycles) or None, and the observer's records.
    """
    every = observer.every if observer else cycles

    def run_and_observe(carry: Any, _: None) -> tuple[Any, tuple[Any, Any]]:
        carry, energies = run_part(carry, every)
        return carry, (observer and observer(carry.states), energies)

    end, (observed, history) = lax.scan(run_and_observe, start, length=cycles // every)
    history = None if history is None else history.reshape(-1, history.shape[-1])
    if cycles % every:
        end, rest = run_part(end, cycles % every)
        history = None if history is None else jnp.vstack([history, rest])
    return end, *jax.tree.map(lambda array: jnp.swapaxes(array, 0, 1), (history, observed))


def repeat_cycle(one_cycle: Callable[[Any], tuple[Any, Any]]) -> Callable:
    """A `run_part` that scans `one_cycle`."""
    return lambda start, length: lax.scan(lambda carry, _: one_cycle(carry), start, length=length)
