"""Direct coupling analysis by Boltzmann learning (Figliuzzi et al., 2018), in one call."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import numpy as np
import optax
from jax import Array

from bmjax import architectures, checks, estimators
from bmjax.checks import Numbers
from bmjax.families import contacts, trimming
from bmjax.families.alignments import Alignment
from bmjax.families.weighting import sequence_weights
from bmjax.learning import fitting
from bmjax.machine import Group, Machine
from bmjax.randomness import checked_key

# The prior's standard deviation for the sum of the weights that act on one residue. Near this
# value, held-out clusters are likeliest in families of proteins and of RNA.
FIELD_PRIOR = 1.8
# A longer family learns at a lower rate, so it gets more steps, within these bounds.
STEPS_PER_UNIT, MIN_STEPS, MAX_STEPS = 5, 300, 1000
# These are the keys of conf/learning/dca.yaml, which gives the reasons for them.
SETTINGS: dict[str, Any] = {
    "estimator": estimators.persistent(256, 25, uniform_rows=1.0),
    "optimizer": partial(optax.adam, b1=0.5, b2=0.95, eps=0.01),
    "full_rate_units": 85,
    "averaging": 0.98,
    "target_fit": 1.0,
    "match_biases": True,
}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FamilyFit:
    """A family's model.

    Attributes:
        machine: A unit for each of `columns`. It keeps the alphabet and the columns' numbers, also
            when it is saved.
        couplings: (columns, columns) of the whole alignment: the scores of `couplings.csv`, which
            are high for likely contacts. A column that was left out has -inf.
        columns: The alignment's columns that were learned, from 0.
        sequences: The same for its rows.
        weights: The weight of each of `sequences`.
        residues: For every column, the reference's residue number or 0; None with no reference.
        learning: The result of `bmjax.fit`.
        notes: What was left out.
    """

    machine: Machine
    couplings: np.ndarray
    columns: np.ndarray
    sequences: np.ndarray
    weights: np.ndarray
    residues: np.ndarray | None
    learning: fitting.Fit = field(repr=False)
    notes: tuple[str, ...] = field(metadata={"static": True})


def weight_prior(units: int, field_prior: float = FIELD_PRIOR) -> float:
    """Each weight's prior. As in EVmutation (Hopf et al., 2017), its variance falls with length."""
    return field_prior / units**0.5


def step_count(units: int, steps_per_unit: int = STEPS_PER_UNIT) -> int:
    return min(max(steps_per_unit * units, MIN_STEPS), MAX_STEPS)


def fit(
    key: Array,
    alignment: Alignment,
    *,
    reference: str | None = None,
    max_gaps: float | None = trimming.MAX_GAPS,
    identity: float | None = 0.8,
    weights: Numbers | None = None,
    progress: bool = False,
    **options: Any,
) -> FamilyFit:
    """Trim and weight a family, learn its Potts model, and rank its contacts.

    With `jax.random.key(seed)` it is the computation of `bmjax train experiment=dca`.

    Args:
        key: A JAX random key of any kind.
        alignment: From `bmjax.families.read`.
        reference: A sequence's name. Its columns are learned, and its residues are numbered.
        max_gaps: Sequences with a larger share of gaps are left out, and without a reference so are
            such columns. None keeps them all.
        identity: For `sequence_weights`. None weighs all sequences alike.
        weights: One for each of the alignment's sequences, in place of those.
        progress: Whether to show progress bars.
        options: Keywords of `bmjax.fit`, such as `steps` or `weight_prior`. With
            `final_checks=True`, `learning.checks` has the fit of fresh chains.

    >>> _ = Path("rna.fasta").write_text(">a\\nAC-U\\n>b\\nGC-C\\n>c\\nAGAU\\n")
    >>> family = bmjax.families.fit(key, bmjax.families.read("rna.fasta"), steps=10)
    >>> family.notes
    ('left out the columns that are over 50% gaps: 1 of 4',)
    """
    checks.require_eager("families.fit", key=key, weights=weights)
    if not isinstance(alignment, Alignment):
        raise ValueError(f"alignment must come from families.read, got {type(alignment).__name__}")
    family = trimming.trim(alignment, reference, max_gaps)
    part = family.alignment
    if weights is not None:
        checks.row_weights(weights, len(alignment.names))
        row_weights = np.asarray(weights, float)[family.sequences]
    elif identity is None:
        row_weights = np.ones(len(part.names))
    else:
        row_weights = sequence_weights(part, identity, progress=progress)
    # These are the keys of a run's first replica.
    machine_key, key = jax.random.split(jax.random.fold_in(checked_key(key), 0))
    units = Group("visible", sum(part.categories), categories=part.categories)
    start = architectures.completion(machine_key, units, 0, scale=0)
    start = replace(start, encoding=family.encoding)
    by_length = {"weight_prior": weight_prior(part.width), "steps": step_count(part.width)}
    options = SETTINGS | by_length | options
    learning = fitting.fit(key, start, part.rows, weights=row_weights, progress=progress, **options)
    return FamilyFit(
        learning.machine,
        contacts.contact_scores(learning.machine, family, row_weights),
        family.columns,
        family.sequences,
        row_weights,
        family.residues,
        learning,
        family.notes,
    )
