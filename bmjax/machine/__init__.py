"""The one machine: its layout, weights, kinds of unit, clamps and energies."""

from bmjax.machine.layout import Group, Layout, Link
from bmjax.machine.model import (
    Machine,
    Matrix,
    Params,
    blank,
    blocks,
    couplings,
    entries,
    join,
    matmul,
    on_links,
    parameter_count,
    restrict,
    split,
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
]
