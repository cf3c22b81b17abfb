from .alignments import read as read
from .couplings import coupling_scores as coupling_scores
from .couplings import precision as precision
from .mutants import mutant_effects as mutant_effects
from .mutations import mutation_effects as mutation_effects
from .recipe import fit as fit
from .structures import read_distances as read_distances
from .weighting import sequence_weights as sequence_weights
