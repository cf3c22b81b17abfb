"""What a paper plots: the course of learning, and how generated rows compare with the data."""

from bmjax.analysis.over_steps import course, independent_log_likelihood, mixing_time
from bmjax.analysis.samples import moment_errors, nearest_neighbours, principal_components
from bmjax.analysis.spectrum import singular_values

__all__ = [
    "course",
    "independent_log_likelihood",
    "mixing_time",
    "moment_errors",
    "nearest_neighbours",
    "principal_components",
    "singular_values",
]
