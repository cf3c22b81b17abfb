"""What a machine says of changes to one row."""

from collections.abc import Iterator

import numpy as np

from bmjax import checks
from bmjax.families.alignments import alphabet_of
from bmjax.inference.hidden import free_energy
from bmjax.machine import Machine, precision
from bmjax.machine.clamps import Known, values_and_mask
from bmjax.machine.known import row_clamp
from bmjax.machine.naming import by_name
from bmjax.tables.encoding import encoding_of

MAX_MUTANTS_PER_BATCH = 1024  # Each is a whole row, so this bounds the memory.


def mutation_effects(machine: Machine, row: Known) -> np.ndarray:
    """For each entry of one data row, the fall in free energy if its unit takes that value instead.

    A binary unit is flipped. The row's own values give 0. Inputs, unknown units and Gaussian ones
    give NaN. So do the columns that a family's model left out, if the row has them.

    >>> print(bmjax.families.mutation_effects(machine, [1, 0]))
    [1. 1.]
    """
    checks.require_eager("mutation_effects", machine=machine, row=row)
    layout, (values, mask) = machine.layout, values_and_mask(by_name(machine.encoding, row), "row")
    if values.ndim != 1:
        raise ValueError(f"row must be one data row, got shape {values.shape}")
    if (entries := _modelled_entries(machine, len(values))) is not None:
        effects = np.full(len(values), np.nan)
        effects[entries] = mutation_effects(machine, np.where(mask, values, np.nan)[entries])
        return effects
    known = row_clamp(layout, np.where(mask, values, np.nan)[None])
    table, size = layout.unit_table, layout.observed
    unit, machine = table.unit[:size], precision.without_offset(machine)
    is_discrete_visible = layout.within(layout.names("visible")) & ~layout.is_real
    entries = np.flatnonzero(known.mask[0] & is_discrete_visible[:size])
    effects = np.full(size, np.nan)
    for batch in np.array_split(entries, 1 + len(entries) // MAX_MUTANTS_PER_BATCH):
        rows = known.repeat(1 + len(batch))  # The first row stays as it is.
        mutants = rows.values[1:]
        mutants[unit[batch, None] == unit] = 0
        new_values = 1 - table.binary[unit[batch]] * known.values[0, batch]
        mutants[np.arange(len(batch)), batch] = new_values
        energies = np.asarray(free_energy(machine, rows), float)
        is_unchanged = (mutants == known.values).all(axis=1)
        effects[batch] = np.where(is_unchanged, 0, energies[0] - energies[1:])
    return effects


def _modelled_entries(machine: Machine, length: int) -> np.ndarray | None:
    """Where a family's model has its entries in a row of the whole alignment, if this is one."""
    encoding = encoding_of(machine)
    size = len(alphabet_of(encoding) or "")
    if length == machine.layout.observed or length != size * encoding.width:
        return None
    return np.arange(length).reshape(encoding.width, size)[encoding.units].ravel()


def single_changes(machine: Machine, row: np.ndarray) -> Iterator[tuple[int, int, int, float]]:
    """Each change of one unit of `row`: the unit, its old and its new value, and the effect."""
    table, effects = machine.layout.unit_table, mutation_effects(machine, row)
    is_on = np.ma.filled(row, 0) == 1
    for entry in np.flatnonzero(~np.isnan(effects)):
        unit = table.unit[entry]
        if table.binary[unit]:
            yield unit, int(is_on[entry]), int(not is_on[entry]), effects[entry]
        elif not is_on[entry]:
            old = is_on[table.unit[: len(row)] == unit].argmax()
            yield unit, int(old), table.value[entry], effects[entry]
