"""The one machine: named groups of units, and blocks of weights between them."""

from bmjax.machine.layout import Group, Layout, Link
from bmjax.machine.pytree import Machine, Params, blank
from bmjax.machine.sparse import Matrix, matmul
from bmjax.machine.weight_blocks import (
    blocks,
    couplings,
    entries,
    join,
    on_links,
    parameter_count,
    restrict,
    split,
    with_biases,
)

__all__ = [
    "Group",
    "Layout",
    "Link",
    "Machine",
    "Matrix",
    "Params",
    "blank",
    "blocks",
    "couplings",
    "entries",
    "join",
    "matmul",
    "on_links",
    "parameter_count",
    "restrict",
    "split",
    "with_biases",
]
