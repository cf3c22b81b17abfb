"""Boltzmann machines in JAX: anneal, complete and learn, checked against exact enumeration.

Names are imported on first use, so that the command line can answer without loading JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bmjax import ais as ais
    from bmjax import architectures as architectures
    from bmjax import datasets as datasets
    from bmjax import diagnostics as diagnostics
    from bmjax import estimators as estimators
    from bmjax import exact as exact
    from bmjax import information as information
    from bmjax import problems as problems
    from bmjax import schedules as schedules
    from bmjax.annealing import anneal as anneal
    from bmjax.clamping import Clamp as Clamp
    from bmjax.completion import complete as complete
    from bmjax.conversions import from_dense as from_dense
    from bmjax.conversions import from_ising as from_ising
    from bmjax.conversions import from_spins as from_spins
    from bmjax.conversions import to_dense as to_dense
    from bmjax.conversions import to_ising as to_ising
    from bmjax.conversions import to_spins as to_spins
    from bmjax.energies import energy as energy
    from bmjax.energies import energy_gaps as energy_gaps
    from bmjax.equilibrium import equilibrate as equilibrate
    from bmjax.evaluation import evaluate as evaluate
    from bmjax.fitting import fit as fit
    from bmjax.gibbs import cycle as cycle
    from bmjax.graphs import from_edges as from_edges
    from bmjax.graphs import from_networkx as from_networkx
    from bmjax.graphs import from_scipy as from_scipy
    from bmjax.graphs import lattice as lattice
    from bmjax.graphs import to_edges as to_edges
    from bmjax.machine import Machine as Machine
    from bmjax.solving import solve as solve
    from bmjax.storage import load as load
    from bmjax.storage import save as save
    from bmjax.tempering import temper as temper

__version__ = "0.1.0"

_MODULES = (
    "ais",
    "architectures",
    "datasets",
    "diagnostics",
    "estimators",
    "exact",
    "information",
    "problems",
    "schedules",
)
_HOMES = {
    "Clamp": "clamping",
    "Machine": "machine",
    "anneal": "annealing",
    "complete": "completion",
    "cycle": "gibbs",
    "energy": "energies",
    "energy_gaps": "energies",
    "equilibrate": "equilibrium",
    "evaluate": "evaluation",
    "fit": "fitting",
    "from_dense": "conversions",
    "from_edges": "graphs",
    "from_ising": "conversions",
    "from_networkx": "graphs",
    "from_scipy": "graphs",
    "from_spins": "conversions",
    "lattice": "graphs",
    "load": "storage",
    "save": "storage",
    "solve": "solving",
    "temper": "tempering",
    "to_dense": "conversions",
    "to_edges": "graphs",
    "to_ising": "conversions",
    "to_spins": "conversions",
}
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return import_module(f"bmjax.{name}")
    if name in _HOMES:
        return getattr(import_module(f"bmjax.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'bmjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
