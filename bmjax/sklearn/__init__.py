"""scikit-learn estimators: a classifier, an imputer, and a machine like `BernoulliRBM`."""

from bmjax.sklearn._classifier import BoltzmannClassifier
from bmjax.sklearn._imputer import BoltzmannImputer
from bmjax.sklearn._machine import BoltzmannMachine

__all__ = ["BoltzmannClassifier", "BoltzmannImputer", "BoltzmannMachine"]
