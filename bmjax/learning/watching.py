"""What `fit` shows of itself on the way, and the state that it can go on from."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from jax import Array

from bmjax.inference.monitoring import Monitor
from bmjax.learning.driver import Progress
from bmjax.learning.snapshots import machine_steps
from bmjax.learning.step import State, Status
from bmjax.learning.trainer import Trainer
from bmjax.machine import Machine


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FitState:
    """Opaque: the optimiser, the chains, the key and the place in the rows."""

    learning: State = field(repr=False)
    first_machine: Machine = field(repr=False)

    def resume(self, machine: Machine, like: State) -> State:
        """The state to go on from. It must have the shapes of `like`, and belong to `machine`."""
        shapes = [jax.tree.map(np.shape, state) for state in (self.learning, like)]
        if shapes[0] != shapes[1]:
            raise ValueError(
                "state is from a fit with another machine, other rows or other settings"
            )
        ends = self.learning.learned, self.first_machine
        if not any(_same_params(machine, end) for end in ends):
            raise ValueError(
                "with state, give the machine that it has learned or that it began from"
            )
        return self.learning.with_status(Status.RUNNING)


def _same_params(machine: Machine, other: Machine) -> bool:
    return jax.tree.all(jax.tree.map(np.array_equal, machine.params, other.params))


class LazyMetrics(dict[str, Any]):
    """A dict in which a function stands for a value until that value is first read.

    It is a real dict, since `json` and `wandb.log` take no other mapping.
    """

    # These read each value by `__getitem__`, which those of `dict` do not.
    get, items, values = Mapping.get, Mapping.items, Mapping.values  # type: ignore[assignment]
    __eq__, __ne__ = Mapping.__eq__, object.__ne__

    def __getitem__(self, name: str) -> float:
        if callable(value := super().__getitem__(name)):
            value = self[name] = value()
        return value

    def __iter__(self) -> Iterator[str]:
        # With an iterator of its own, `dict(self)` and `|` read the values by `__getitem__`.
        return super().__iter__()

    def pop(self, name: str, *default: Any) -> Any:
        return value() if callable(value := super().pop(name, *default)) else value

    def __repr__(self) -> str:
        return repr(dict(self))


@dataclass(frozen=True)
class FitProgress:
    """What a callback of `fit` is given. The machine and the metrics are computed when read."""

    step: int
    state: FitState
    _trainer: Trainer = field(repr=False)

    @cached_property
    def machine(self) -> Machine:
        return self._trainer.user_machine(self.state.learning, self.state.first_machine)

    @cached_property
    def metrics(self) -> dict[str, float]:
        state, report = self.state.learning, self._trainer.learner.estimator.report
        arrays = jax.device_get(_step_metrics(report, state))
        metrics = LazyMetrics({name: float(value) for name, value in arrays.items()})
        for split, plan in self._trainer.monitor.exact(cheap=True).items():
            is_kl = split == "train" and plan.entropy is not None
            name = "kl" if is_kl else f"{split}_log_likelihood"
            metrics[name] = partial(_exact_metric, name, {split: plan}, state)
        return metrics


class Watcher:
    """The driver's callbacks for `fit`. `keeps_metrics` is for a history or a progress bar."""

    def __init__(self, trainer: Trainer, first_machine: Machine, keeps_metrics: bool) -> None:
        self.trainer, self.first_machine = trainer, first_machine
        self.keeps_metrics = keeps_metrics
        self.lines: list[dict[str, float]] = []
        self.snapshots: dict[int, Machine] = {}
        self.latest: Progress | None = None
        self.bar: Any = None

    def measure(self, callback: Callable[[FitProgress], object] | None, now: Progress) -> None:
        self.latest, state = now, FitState(now.state, self.first_machine)
        progress = FitProgress(int(now.state.step), state, self.trainer)
        if self.keeps_metrics:
            self.lines.append({"step": progress.step} | progress.metrics)
        if callback:
            callback(progress)

    def keep_snapshot(self, now: Progress) -> None:
        machine = self.trainer.user_machine(now.state, self.first_machine)
        self.snapshots[int(machine_steps(now))] = machine

    def show(self, now: Progress) -> None:
        if self.bar is None:  # The step has compiled by now, so its pace is the real one.
            from tqdm.auto import tqdm

            template = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}{postfix}]"
            self.bar = tqdm(total=now.steps, initial=now.step, desc="learning", bar_format=template)
            self.first_shown = now
        last, first = self.lines[-1] if self.lines else {}, self.first_shown
        postfix: dict = {name: last[name] for name in ("kl", "cooccurrence_gap") if name in last}
        if now.step > first.step:  # The pace leaves out validation, which may have to compile.
            pace = (now.seconds - first.seconds) / (now.step - first.step)
            postfix["left"] = self.bar.format_interval(pace * (now.steps - now.step))
        self.bar.set_postfix(postfix, refresh=False)
        self.bar.update(now.step - self.bar.n)

    def stopped_state(self) -> State:
        """The state at which the callback ended learning."""
        assert self.latest is not None
        state = self.latest.state
        return state if self.latest.over else state.with_status(Status.STOPPED_EARLY)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()

    def history(self) -> dict[str, np.ndarray]:
        names = self.lines[0] if self.lines else ()
        return {name: np.array([line[name] for line in self.lines]) for name in names}


@partial(jax.jit, static_argnums=0)
def _step_metrics(report: Callable, state: State) -> dict[str, Array]:
    """Those that the last step has left in the state."""
    return state.gap_metrics() | report(state.estimator)


def _exact_metric(name: str, plans: dict, state: State) -> float:
    return float(_exact_scores(plans, state)[name])


@jax.jit
def _exact_scores(plans: dict, state: State) -> dict[str, Array]:
    return Monitor.scores(plans, state.learned)
