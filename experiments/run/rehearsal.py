"""Building a run's parts as shapes alone, which finds mistaken keys and uses no device."""

import jax

from ..components.datasets import Dataset
from ..config import Config, KeyMistake, build
from . import tracking
from .assembly import assemble


class Rehearsal:
    """It remembers what it has tried, since most of a sweep's jobs differ in little."""

    def __init__(self) -> None:
        self._tried: set[str] = set()
        self._dataset: tuple[object, Dataset | None] = None, None

    def check(self, config: Config) -> None:
        if (settings := config.model_dump_json(exclude={"seed"})) in self._tried:
            return
        self._tried.add(settings)
        tracking.check(config)
        if config.study is None and (dataset := self._read(config)):
            jax.eval_shape(lambda: assemble(config, dataset=dataset, rehearsal=True).start().state)

    def _read(self, config: Config) -> Dataset | None:
        """None if the data cannot be read here, which may be otherwise where the job runs."""
        if self._dataset[0] != config.dataset:
            try:
                self._dataset = config.dataset, build("dataset", config.dataset)
            except KeyMistake:
                raise
            except (ValueError, OSError):
                self._dataset = config.dataset, None
        return self._dataset[1]
