"""The end of a run: models, measurements, figures and the summary."""

import math
import shlex
from functools import cache, partial
from itertools import takewhile
from typing import Any

import jax
import numpy as np

import bmjax
from bmjax.families.comparison import scatter_points
from bmjax.learning import replicas
from bmjax.learning.final_checks import final_gap, fresh_fit
from bmjax.learning.step import State

from ..config import Config
from ..folders import schemas
from ..folders.run_folder import Metrics, RunFolder, read_json, read_metrics, write_json
from ..messages import say, warn
from ..reports import likelihood_lines
from ..reports.progress import phase
from . import classification, contacts, figure_data, generated, pooling, snapshots
from .assembly import Assembly


def write(
    folder: RunFolder, assembly: Assembly, states: list[State], seconds: float, lines: list[Metrics]
) -> None:
    """Save and measure each replica, then sum up. `lines` are their last lines of metrics."""
    config, dataset, trainer = assembly.config, assembly.dataset, assembly.trainer
    parameter_count = replicas.count_parameters(states[0])
    contact_machine = cache(partial(contacts.second_fit, assembly))
    finals, first_ends, fresh_samples = [], None, None
    arrays: dict[str, np.ndarray] = {}  # The figures show the first replica, so its arrays win.
    for replica, path in enumerate(folder.replicas(config.replicas)):
        state = states[replica]
        machine = replicas.final_machine(trainer, state)
        assembly.write_model(path / "model.npz", machine)
        final = {"status": state.outcome} | lines[replica] | {"parameters": parameter_count}
        if final["status"] != "diverged":
            if contacts.can_score(assembly):  # This needs the most memory, so it comes first.
                entries, scores = contacts.write(path, assembly, machine, contact_machine())
                final |= entries
                arrays = scores | arrays
            with phase("measuring the final gap"):
                gap = final_gap(trainer, state, config.replicas)
            final |= gap.metrics
            first_ends = (state, machine, gap) if replica == 0 else first_ends
            if trainer.correlations:
                with phase("running fresh chains") as bar:
                    fresh = fresh_fit(trainer, state, bar.update)
                if fresh.warning:
                    warn(fresh.warning)
                final |= fresh.metrics
                arrays = scatter_points(trainer, fresh) | arrays
                fresh_samples = fresh.samples if replica == 0 else fresh_samples
                del fresh  # It is as large as the weights.
            final |= _held_out_likelihood(assembly, machine, replica)
            entries, confusion = classification.write(path, assembly, machine)
            final, arrays = final | entries, confusion | arrays
        if "success" in final:
            final["solved_step"] = _solved_step(read_metrics(path))
        if state.best is not None:
            final["best_step"] = int(state.best.step)
        finals.append(final)
    summary = finals[0] if len(finals) == 1 else pooling.summary(finals)
    summary["learning_seconds"] = round(seconds, 3)
    for name, unseen_rows in dataset.unseen_rows.items():
        summary[f"{name}_unseen_rows"] = unseen_rows
    if config.search:
        summary["chosen"] = read_json(folder.search_file, schemas.Search)["chosen"]
    if config.tracking.course:
        snapshots.write_course(folder, assembly)
    if config.tracking.figures and first_ends is not None:  # The first replica did not diverge.
        entries, sample_arrays = generated.measure(assembly, first_ends[1], fresh_samples)
        summary, arrays = summary | entries, arrays | sample_arrays
        with phase("completing and sampling"):
            summary |= figure_data.write(folder, assembly, *first_ends, arrays)
    finish(folder, config, summary)
    say(*_report_lines(summary), f"run folder: {folder.path}")
    if "couplings_method" in summary:
        where = folder.replicas(config.replicas)[0] / "couplings.csv"
        say(f"couplings: {where}; their scores are {summary['couplings_method']}")
    for name in ("completions", "confusion", "contacts", "course"):
        if (picture := folder.path / "figures" / f"{name}.png").exists():
            say(f"{name}: {picture}")
    if config.tracking.snapshots and not config.tracking.course:
        command = f"bmjax figures {shlex.quote(str(folder.path))} --course"
        say(f"to measure the snapshots and draw the course of learning: {command}")
    # A target of 1 only asks for the fit to be measured.
    if (config.learning.target_fit or 1) < 1 and summary["status"] == "finished":
        warn(
            f"the target fit, {config.learning.target_fit}, was not reached; try more"
            " learning.steps, or with few sequences a wider learning.weight_prior"
        )


def finish(folder: RunFolder, config: Config, summary: dict[str, Any]) -> None:
    """Draw the figures, and then write the summary, which marks the run as finished."""
    if config.tracking.figures:
        from .. import figures  # Importing matplotlib is slow.

        with phase("drawing the figures"):
            figures.draw_run(folder, summary)
    write_json(folder.summary_file, summary | {"provenance": folder.provenance()})


def _held_out_likelihood(assembly: Assembly, machine: bmjax.Machine, replica: int) -> Metrics:
    """The summary's entries for the test split, or without one for the validation split."""
    config, (split, rows) = assembly.config, list(assembly.rows.items())[-1]
    if split == "train":
        return {}
    key = jax.random.fold_in(jax.random.key(config.seed), replica)
    try:
        with phase(f"measuring the {split} log-likelihood"):
            evaluation = bmjax.evaluate(key, machine, rows, **config.evaluation.model_dump())
    except ValueError as error:  # The weights may be too large for float32. The run still ends.
        warn(f"the {split} log-likelihood is left out: {error}")
        return {}
    for warning in evaluation.warnings:
        warn(warning)
    name = f"{split}_log_likelihood"
    fields = {f"{name}_{key}": value for key, value in likelihood_lines.fields(evaluation).items()}
    fields["independent_log_likelihood"] = bmjax.analysis.independent_log_likelihood(
        machine, rows, assembly.rows["train"], weights=assembly.dataset.row_weights
    )
    return {name: evaluation.log_likelihood} | fields


def _solved_step(lines: list[Metrics]) -> float:
    """The logged step from which success holds to the end. An earlier success may be luck."""
    successes = list(takewhile(lambda line: line["success"], reversed(lines)))
    return successes[-1]["step"] if successes else math.inf


def _report_lines(summary: dict[str, Any]) -> list[str]:
    """What a finished run prints: a line for each result that its summary holds."""
    lines = [f"{summary['status'].replace('_', ' ')} after {summary['step']:.0f} steps"]
    if "replicas" in summary:
        lines.append(f"{summary['success_count']} of {summary['replicas']} replicas succeeded")
    prefix = "median " if "replicas" in summary else ""
    if summary.get("kl") is not None:
        error = summary.get("kl_standard_error")
        method = "exact" if error is None else f"a quick estimate; standard error {error:.2f}"
        lines.append(f"{prefix}KL divergence: {summary['kl']:.4g} nats ({method})")
    if (value := summary.get("train_log_likelihood")) is not None:
        lines.append(
            f"{prefix}train log-likelihood: {value:.4f} nats per row ({summary['kl_method']})"
        )
    if "cooccurrence_gap_method" in summary:
        noise = summary.get("cooccurrence_gap_noise")
        method = "exact" if noise is None else f"averaged; noise alone would give {noise:.2g}"
        lines.append(f"{prefix}co-occurrence gap: {summary['cooccurrence_gap']:.2g} ({method})")
    if "fit" in summary:
        lines.append(f"{prefix}fit of fresh chains: {summary['fit']:.3f}")
        if "training_fit" in summary:
            lines[-1] += f", and of the training chains {summary['training_fit']:.3f}"
            lines[-1] += f" after {summary['fit_cycles']:,.0f} cycles"
    if "precision" in summary:
        lines.append(
            f"{prefix}precision of as many pairs as there are columns: {summary['precision']:.3f}"
            f" at 8 Å, {summary['precision_5']:.3f} at 5 Å"
        )
    for split in ("valid", "test"):
        name = f"{split}_log_likelihood"
        if f"{name}_method" in summary:
            keys = (key for key in summary if key.startswith(name))
            fields = {key.removeprefix(f"{name}_"): summary[key] for key in keys}
            sentence = likelihood_lines.sentence(summary[name], fields)
            lines.append(f"{prefix}{split} log-likelihood: {sentence}")
            lines += likelihood_lines.unseen_rows_lines(
                summary.get(f"{split}_unseen_rows", 0), f"the {split} split"
            )
    lines += classification.report_lines(summary, prefix)
    if math.isfinite(summary.get("solved_step", math.inf)):
        lines.append(f"{prefix}solved from step {summary['solved_step']:g} on")
    for name in (name for name in summary if name.endswith("_recall")):
        lines.append(f"{prefix}{name.replace('_', ' ')}: {summary[name]:.2%}")
    lines += generated.report_lines(summary)
    count, source = summary.get("completion_rows"), summary.get("completion_split")
    subject = f"completion of {count} {source} rows"
    if "completion_accuracy" in summary:
        lines.append(
            f"{subject} by annealing: {summary['completion_accuracy']:.1%} of erased cells right,"
            f" against {summary['completion_baseline']:.1%} for each cell's most common value"
        )
    if "completion_error" in summary:
        lines.append(
            f"{subject} by means: an error of {summary['completion_error']:.3f} of a column's"
            f" range, against {summary['completion_baseline']:.3f} for the column's mean"
        )
    if "completion_ceiling" in summary:
        lines.append(f"  the best possible is {summary['completion_ceiling']:.1%}")
        if summary["completion_ceiling"] < 1:
            lines[-1] += ": the same given cells have several right completions"
    return lines
