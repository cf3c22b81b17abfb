"""Checking a config by building its run from shapes alone, which uses no device."""

import jax

from bmjax.learning.snapshots import snapshot_steps
from bmjax.learning.step import State

from ..components.datasets import Dataset
from ..config import Config, ConfigKeyError, build
from . import tracking
from .assembly import assemble


class Rehearsal:
    """Checks a sweep's jobs. Most differ little, so it remembers the configs and the dataset."""

    def __init__(self) -> None:
        self._checked_configs: set[str] = set()
        self._dataset: tuple[object, Dataset | None] = None, None

    def check(self, config: Config) -> None:
        if (settings := config.model_dump_json(exclude={"seed"})) in self._checked_configs:
            return
        self._checked_configs.add(settings)
        tracking.check(config)
        if config.study is None and (dataset := self._read_dataset(config)):
            jax.eval_shape(lambda: _first_state(config, dataset))

    def _read_dataset(self, config: Config) -> Dataset | None:
        """The dataset, or None if it cannot be read here. The job's own host may still read it."""
        if self._dataset[0] != config.dataset:
            try:
                self._dataset = config.dataset, build("dataset", config.dataset)
            except ConfigKeyError:
                raise
            except (ValueError, OSError):
                self._dataset = config.dataset, None
        return self._dataset[1]


def _first_state(config: Config, dataset: Dataset) -> State:
    start = assemble(config, dataset=dataset, rehearsal=True).start()
    snapshot_steps(config.tracking.kept_snapshots, start.steps)  # It refuses a step past the end.
    return start.state
