"""Direct coupling analysis: a family of sequences as rows, and what its machine's weights say."""

from bmjax.families.alignments import read
from bmjax.families.couplings import coupling_scores, precision
from bmjax.families.mutants import mutant_effects
from bmjax.families.mutations import mutation_effects
from bmjax.families.recipe import fit
from bmjax.families.structures import read_distances
from bmjax.families.weighting import sequence_weights

__all__ = [
    "coupling_scores",
    "fit",
    "mutant_effects",
    "mutation_effects",
    "precision",
    "read",
    "read_distances",
    "sequence_weights",
]
