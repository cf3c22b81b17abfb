"""The lines that a run prints before it learns."""

from pathlib import Path
from typing import Any

from .assembly import Assembly


def lines(assembly: Assembly, parameters: int) -> list[str]:
    """What is learned, by which machine and how."""
    config, layout, rows = assembly.config, assembly.layout, assembly.rows
    dataset, learning = config.dataset, config.learning
    source = Path(dataset["train"]).name if "train" in dataset else dataset.get("name")
    splits = ", ".join(f"{len(split_rows):,} {split}" for split, split_rows in rows.items())
    columns = sum(len(group.widths) for group in layout.groups if group.role != "hidden")
    units = ", ".join(f"{len(group.widths):,} {group.name}" for group in layout.groups)
    architecture = _component_name(config.architecture)
    kind = "a saved machine" if config.init else f"a machine of the {architecture} kind"
    has_weights, data = assembly.dataset.weights is not None, assembly.trainer.data
    weighted = f", weighted as {float(data.total_weight):,.0f}" if has_weights else ""
    copies = f"{config.replicas} replicas of " if config.replicas > 1 else ""
    source = source or _component_name(dataset)
    rate = f" at a rate of {learning.rate:g}" if config.init else ""
    has_no_kl = rows["train"].is_real and (layout.continuous or layout.is_discrete)
    kl_legend = (
        "  kl:  how far the machine's distribution is from the data's, in nats; 0 is perfect"
    )
    if has_no_kl:
        kl_legend = "  real values have no kl, so the log-likelihood of the training rows is logged"
    trainer = assembly.trainer
    fit_legend = "  fit: the Pearson correlation between the machine's correlations and the data's"
    return [
        f"learning {source}: {splits} rows of {columns:,} columns{weighted}",
        f"with {copies}{kind}: {units} units, {parameters:,} weights and biases",
        f"by {_describe_method(assembly)}, for up to {assembly.trainer.steps:,} steps{rate}",
        *([kl_legend] if trainer.estimates_kl or trainer.monitor.exact(cheap=True) else []),
        "  gap: how far the machine is from having pairs of units on together as often as the data",
        *([fit_legend] if learning.target_fit else []),
    ]


def _describe_method(assembly: Assembly) -> str:
    estimator, learning = assembly.trainer.learner.estimator, assembly.config.learning
    aliases = {"automatic": "persistent", "given": _component_name(learning.estimator)}
    name = aliases.get(estimator.name, estimator.name)
    optimizer = (learning.optimizer or "adam").rpartition(".")[2]
    optimizer = "the natural gradient" if assembly.trainer.is_natural else optimizer
    return f"the {name.replace('_', ' ')} estimator and {optimizer}"


def _component_name(component: dict[str, Any]) -> str:
    return str(component["_target_"]).rpartition(".")[2].replace("_", " ")
