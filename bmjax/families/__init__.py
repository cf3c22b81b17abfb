"""Direct coupling analysis: a family of sequences as rows, and what its machine's weights say."""

from bmjax.families.alignments import read
from bmjax.families.couplings import coupling_scores
from bmjax.families.mutations import mutation_effects
from bmjax.families.weighting import sequence_weights

__all__ = ["coupling_scores", "mutation_effects", "read", "sequence_weights"]
