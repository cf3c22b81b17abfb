"""`bmjax score`: a figure for each row of a file, or for each single change to one row."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

import bmjax
from bmjax import Machine
from bmjax.internal import Options, alignments, devices, files, models, read_rows, writing

from ..messages import note, say, warn
from ..reports import likelihood_lines
from . import outputs

ROWS_AT_ONCE = 4096


def score(
    model: str,
    data: str,
    output: str,
    mutations: bool,
    row: str | None,
    seed: int,
    effort: float,
    reading: dict[str, Any],
) -> None:
    outputs.check([output], [model, data])
    if row and not mutations:
        raise ValueError("--row chooses the row for --mutations")
    machine = bmjax.load(model)
    rows, names = read_rows(data, models.encoding_of(machine), Options(**reading), warn)
    if mutations:
        header = ["mutation", "column", "from", "to", "effect"]
        number = _chosen(data, len(rows), names, row)
        residues = _residues(data, number, machine) if names else None
        lines = list(_mutations(machine, rows[number], residues))
    else:
        header = ["row", *["name"] * bool(names), "energy", "log_likelihood"]
        found = _scores(machine, rows, seed, effort)
        columns = [map(str, range(1, len(rows) + 1)), *[names] * bool(names), *found]
        lines = list(map(list, zip(*columns, strict=True)))
    files.write_bytes(output, writing.new(output, header, lines))
    say(f"wrote {len(lines):,} {'mutations' if mutations else 'rows'} to {output}")


def _scores(machine: Machine, rows: np.ndarray, seed: int, effort: float) -> list[list[str]]:
    """Where there are hidden units or holes, the energy is the free energy."""
    parts = np.array_split(rows, len(devices.chunks(len(rows), ROWS_AT_ONCE)))
    energies = np.concatenate([bmjax.free_energy(machine, part) for part in parts])
    found = bmjax.evaluate(jax.random.key(seed), machine, rows, effort=effort)
    for warning in found.warnings:
        warn(warning)
    mean = likelihood_lines.sentence(found.log_likelihood, likelihood_lines.fields(found))
    say(f"mean log-likelihood: {mean}")
    return [[f"{value:.7g}" for value in own.tolist()] for own in (energies, found.of_rows)]


def _chosen(path: str, count: int, names: Sequence[str] | None, row: str | None) -> int:
    if row is None:
        if count > 1:
            note(f"{path} has {count:,} rows, and the first is mutated; --row chooses another")
        return 0
    for number, name in enumerate(names or ()):
        if row in (name, *name.split()[:1]):
            return number
    if not (row.isdecimal() and 1 <= int(row) <= count):
        raise ValueError(f"{path} has no row with the name or number {row!r}")
    return int(row) - 1


def _residues(path: str, row: int, machine: Machine) -> np.ndarray | None:
    found = alignments.residue_numbers(path, row, models.encoding_of(machine).width)
    if found is None:
        note("the sequence lacks residues of the span in its name, so mutations go by column")
    return found


def _mutations(
    machine: Machine, row: np.ndarray, residues: np.ndarray | None
) -> Iterator[list[str]]:
    """The effect is the fall in energy, so that a harmful change has a negative one."""
    encoding, effects = models.encoding_of(machine), bmjax.families.mutation_effects(machine, row)
    table, on = machine.layout.unit_table, np.ma.filled(row, 0) == 1
    for entry in np.flatnonzero(~np.isnan(effects)):
        unit = table.unit[entry]
        name, values = str(unit + 1), list(map(str, range(max(2, table.sizes[unit]))))
        if len(encoding.units) == len(table.sizes[: table.unit[len(row) - 1] + 1]):
            column = encoding.columns[encoding.units[unit]]
            name, values = column.name, [column.values[k] for k in column.typical()]
        old, new = int(on[entry]), int(not on[entry])
        if not table.binary[unit]:
            old, new = int(on[table.unit[: len(on)] == unit].argmax()), table.value[entry]
        if old != new:
            before, after = values[old], values[new]
            label = f"{name}: {before} to {after}"
            if residues is not None and residues[unit]:
                label = f"{before}{residues[unit]}{after}"
            yield [label, name, before, after, f"{effects[entry]:.6g}"]
