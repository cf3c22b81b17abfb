"""scikit-learn estimators: an imputer for tables, and a machine with `BernoulliRBM`'s methods."""

from ._imputer import BoltzmannImputer
from ._machine import BoltzmannMachine

__all__ = ["BoltzmannImputer", "BoltzmannMachine"]
