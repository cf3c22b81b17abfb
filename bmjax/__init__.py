"""Boltzmann machines in JAX: anneal, complete and learn, checked against exact enumeration.

Names are imported on first use, so that the command line can answer without loading JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from bmjax import compatibility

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
    from bmjax.graphs import from_edges as from_edges
    from bmjax.graphs import from_networkx as from_networkx
    from bmjax.graphs import from_scipy as from_scipy
    from bmjax.graphs import lattice as lattice
    from bmjax.inference.completion import complete as complete
    from bmjax.inference.evaluation import evaluate as evaluate
    from bmjax.io.coding import decode as decode
    from bmjax.io.coding import encode as encode
    from bmjax.io.models import load as load
    from bmjax.io.models import save as save
    from bmjax.learning.fitting import fit as fit
    from bmjax.learning.settings_search import search as search
    from bmjax.machine import Machine as Machine
    from bmjax.machine.clamps import Clamp as Clamp
    from bmjax.machine.conversions import from_dense as from_dense
    from bmjax.machine.conversions import from_ising as from_ising
    from bmjax.machine.conversions import from_spins as from_spins
    from bmjax.machine.conversions import to_dense as to_dense
    from bmjax.machine.conversions import to_edges as to_edges
    from bmjax.machine.conversions import to_ising as to_ising
    from bmjax.machine.conversions import to_spins as to_spins
    from bmjax.machine.energies import energy as energy
    from bmjax.machine.energies import energy_gaps as energy_gaps
    from bmjax.sampling.annealing import anneal as anneal
    from bmjax.sampling.chains import cycle as cycle
    from bmjax.sampling.equilibrium import equilibrate as equilibrate
    from bmjax.sampling.tempering import temper as temper
    from bmjax.solver.search import solve as solve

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
    "Clamp": "machine.clamps",
    "Machine": "machine",
    "anneal": "sampling.annealing",
    "complete": "inference.completion",
    "cycle": "sampling.chains",
    "decode": "io.coding",
    "encode": "io.coding",
    "energy": "machine.energies",
    "energy_gaps": "machine.energies",
    "equilibrate": "sampling.equilibrium",
    "evaluate": "inference.evaluation",
    "fit": "learning.fitting",
    "from_dense": "machine.conversions",
    "from_edges": "graphs",
    "from_ising": "machine.conversions",
    "from_networkx": "graphs",
    "from_scipy": "graphs",
    "from_spins": "machine.conversions",
    "lattice": "graphs",
    "load": "io.models",
    "save": "io.models",
    "search": "learning.settings_search",
    "solve": "solver.search",
    "temper": "sampling.tempering",
    "to_dense": "machine.conversions",
    "to_edges": "machine.conversions",
    "to_ising": "machine.conversions",
    "to_spins": "machine.conversions",
}
__all__ = [*_HOMES, *_MODULES]
compatibility.install()


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return import_module(f"bmjax.{name}")
    if name in _HOMES:
        return getattr(import_module(f"bmjax.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'bmjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
