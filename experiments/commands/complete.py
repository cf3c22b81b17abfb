"""`bmjax complete`: from a table with holes to a filled one."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

import bmjax
from bmjax.families.formats import is_alignment
from bmjax.inference.conditionals import Effort
from bmjax.io import files, models
from bmjax.tables import completion
from bmjax.tables.formats import writing
from bmjax.tables.formats.reading import Options
from bmjax.tables.imputer import filling, multiple, recipe

from ..messages import note, say, warn
from ..reports import table_reports
from ..reports.progress import phase, with_progress
from . import outputs, sample
from .outputs import Output

MAX_DRAWS = 1000  # Each draw is a file.


@dataclass(frozen=True)
class Targets:
    """The files to write."""

    table: str
    probabilities: str | None
    draws: list[str]
    model: str | None

    def check(self, table: str, model: str | None, overwrite: bool) -> None:
        """`table` and `model` are the inputs."""
        if self.model and files.is_gzip(self.model):
            raise ValueError(f"cannot write {self.model}: a model is an .npz, and is not gzipped")
        copy_suffixes = dict.fromkeys([*writing.FORMATS, files.suffix(table)])
        planned = [
            Output(self.table, copy_suffixes, source=table),
            Output(self.probabilities, writing.FORMATS),
            Output(self.model, [".npz"], outputs.NPZ_MODEL),
            *(Output(path, copy_suffixes, is_named=False) for path in self.draws),
        ]
        outputs.check(planned, [table, model], overwrite)


def complete(
    table: str,
    model: str | None,
    output: str,
    probabilities: str | None,
    save_model: str | None,
    draws: int,
    overwrite: bool,
    seed: int,
    cycles: int | None,
    effort: float,
    unsettled: bool,
    reading: dict[str, Any],
    types: list[tuple[str, str]] | None,
    inputs: tuple[str, ...] | None,
) -> None:
    """Check all that can be checked, fill the table, and say what was written."""
    if draws > MAX_DRAWS:
        raise ValueError(f"{draws:,} draws are past the limit of {MAX_DRAWS:,}")
    if model is not None and (save_model or types or inputs):
        raise ValueError("--type, --inputs and --save-model are for learning: drop --model")
    if model is not None and draws > 1:
        raise ValueError(
            "draws from one saved model lack the uncertainty of its weights, so pooled intervals"
            " would be too narrow: drop --model, or take a single completion with --draws 1"
        )
    targets = Targets(output, probabilities, outputs.numbered_paths(output, draws), save_model)
    targets.check(table, model, overwrite)
    if is_alignment(table):
        raise ValueError(f"{table} is an alignment: use bmjax sample --fix to complete a sequence")
    options = Options(**reading)
    saved = None if model is None else bmjax.load(model)
    source = completion.read(table, options, saved, dict(types or ()), inputs or (), warn)
    source.check_outputs(output, probabilities)
    if save_model and not source.encoding.units:
        raise ValueError(f"no column of {table} can be learned, so there is no model to save")
    say(*source.describe())
    fill = _fill_bits if saved and source.is_binary else _fill
    filled_rows = fill(source, saved, targets, seed, cycles, Effort(effort, unsettled))
    if empty_rows := source.table.empty_rows:
        note(f"left {empty_rows} rows of only separators empty; type ? in one to fill it")
    if stale := source.count_stale_results(filled_rows):
        converts = writing.converts(output, source.table)
        fate = "left blank" if converts else "computed when it is opened"
        say(f"{stale:,} formulas may use filled cells: in {output} their results are {fate}")
    rows = np.concatenate([[], *filled_rows.values()])
    say(f"filled {len(rows)} cells in {len(np.unique(rows))} rows; wrote {output}")
    first_to_last_draw = " to ".join(targets.draws[:: max(1, draws - 1)])
    say(*(f"wrote {path}" for path in (probabilities, save_model, first_to_last_draw) if path))


def _fill(
    source: completion.Source,
    machine: bmjax.Machine | None,
    targets: Targets,
    seed: int,
    cycles: int | None,
    effort: Effort,
) -> dict[int, np.ndarray]:
    """Learn a machine unless there is one, and write the files. Gives each column's filled rows."""
    learning_random, random = np.random.default_rng(seed).spawn(2)
    encoding, cells, learned = source.encoding, source.cells, None
    if machine is None:
        with phase("learning") as bar:
            learned = recipe.learn(learning_random, encoding, cells, effort.factor, bar.update)
        say(*table_reports.held_out(learned, len(source.table.rows)))
        encoding, machine = learned.encoding, learned.machine
    with phase("filling") as bar:
        draws = 0 if learned else len(targets.draws)
        fills = filling.fill(random, encoding, machine, cells, effort, cycles, draws, bar.update)
    if learned and targets.draws:
        counts = multiple.draws_per_replica(len(targets.draws))
        replicas = multiple.learn_replicas(
            learning_random, learned, cells, len(counts), effort.factor
        )
        shown_counts = with_progress("drawing from replicas", counts)
        drawn = multiple.draw(random, replicas, shown_counts, cells, effort, cycles)
        fills = {number: fills[number]._replace(draws=drawn[number]) for number in fills}
        say(f"the draws are from {len(counts)} machines, each learned from a bootstrap of the rows")
    if targets.model and machine:
        models.write(targets.model, machine, None, encoding)
    return source.write(fills, targets.table, targets.probabilities, targets.draws)


def _fill_bits(
    source: completion.Source,
    machine: Any,
    targets: Targets,
    seed: int,
    cycles: int | None,
    effort: Effort,
) -> dict[int, np.ndarray]:
    """The same for a saved machine of zeros and ones, which gives each row's annealed answer."""
    key, cycles = jax.random.key(seed), cycles or completion.BINARY_CYCLES
    with phase("completing") as bar:
        answers, probs = source.complete_bits(key, machine, cycles, effort, bar.update)
    results = [(targets.probabilities, probs.round(4))] if targets.probabilities else []
    for path, subkey in zip(targets.draws, jax.random.split(key, len(targets.draws)), strict=True):
        drawn = sample.draw(subkey, machine, source.clamp, len(answers), cycles, effort)
        results.append((path, drawn))
    for path, rows in [*results, (targets.table, answers)]:  # The last may replace the input.
        source.write_bits(path, rows)
    return {k: source.table.holes(k) for k in source.columns}
