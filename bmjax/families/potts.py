"""A pairwise machine as the lines of adabmDCA and bmDCA: `J i j a b value` and `h i a value`.

Columns count from 0. An Ising model of spins ±1 has the lines `J i j value` and `h i value`.
A column that a family's model leaves out keeps its number: it has fields of 0, and no J lines.
"""

import gzip
import re
from array import array
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import jax
import numpy as np

from bmjax import checks
from bmjax.families import alignments
from bmjax.io import files
from bmjax.io.atomic import PathLike, replacing
from bmjax.machine import Group, Layout, Link, Machine, Params
from bmjax.machine.conversions import to_dense
from bmjax.tables.encoding import Encoding, encoding_of

SYMBOLS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
MAX_ENTRIES = 2**14  # columns × symbols. The float32 matrix of this many takes 1 GiB.
# bmDCA, and adabmDCA before version 2, number the gap and the amino acids in alphabetical order.
NUMBERED_PROTEIN = [str(number) for number in range(21)]
SPINS = {"0": -1, "1": 1}


class _Lines(NamedTuple):
    """`indices` has i, j, a and b for each of the `couplings`. `symbols` numbers a and b."""

    symbols: dict[str, int]
    indices: array
    couplings: array
    fields: dict[tuple[int, str], float]


def symbols_of(machine: Machine, encoding: Encoding) -> str:
    """An alignment's alphabet, or else each value's number."""
    layout = machine.layout
    width, *others = {max(2, width) for width in layout.widths}
    layout.require_discrete("adabmDCA's format")
    if layout.count("input", "hidden") or others or width > len(SYMBOLS):
        raise ValueError(
            "adabmDCA's format holds pairwise models alone: no inputs, no hidden units, and as many"
            f" values in every column, {len(SYMBOLS)} at most"
        )
    return alignments.alphabet_of(encoding) or SYMBOLS[:width]


def write(path: PathLike, machine: Machine, symbols: str) -> None:
    """Write the lines with nine digits, which keep every float32. The offset is left out."""
    table, size = machine.layout.unit_table, len(symbols)
    weights, biases = map(np.asarray, to_dense(machine))
    count, places = len(table.sizes), table.unit * size + table.value + table.binary[table.unit]
    couplings, fields = np.zeros((count * size,) * 2, "f"), np.zeros(count * size, "f")
    couplings[np.ix_(places, places)], fields[places] = weights, biases
    blocks = couplings.reshape(count, size, count, size).swapaxes(1, 2)
    template = "".join(f"J @ {a} {b} %.9g\n" for a in symbols for b in symbols)
    columns, width = list(range(count)), count
    if alignments.alphabet_of(encoding := encoding_of(machine)):
        columns, width = encoding.units, encoding.width
    column_fields = np.zeros((width, size), "f")
    column_fields[columns] = fields.reshape(count, size)
    with replacing(path) as raw:
        file = gzip.GzipFile("", "wb", 1, raw, 0) if files.is_gzip(path) else raw
        for i, j in zip(*np.triu_indices(count, 1), strict=True):
            lines = template.replace("@", f"{columns[i]} {columns[j]}")
            file.write((lines % tuple(blocks[i, j].ravel().tolist())).encode())
        for (column, place), value in np.ndenumerate(column_fields):
            file.write(f"h {column} {symbols[place]} {value:.9g}\n".encode())
        if file is not raw:
            file.close()


def is_potts(path: PathLike) -> bool:
    start = files.read_bytes(path, 4096).removeprefix(b"\xef\xbb\xbf")
    return bool(re.match(rb"\s*(#.*\s+)*[Jh]\s+\d+\s", start))


def read(path: PathLike) -> Machine:
    """A pair that is listed in both orders has their sum, as in adabmDCA. An absent one is 0."""
    lines = _parse(path)
    count, size = 1 + max((i for i, _ in lines.fields), default=-1), len(lines.symbols)
    i, j, a, b = np.frombuffer(lines.indices, np.int32).reshape(-1, 4).T
    if len(lines.fields) != count * size or size < 2 or np.max([i, j], initial=0) >= count:
        raise ValueError(
            f"{path} is cut short, or lacks the h line of some column and symbol; columns count"
            " from 0"
        )
    if (i == j).any():
        raise ValueError(f"{path} couples column {i[i == j][0]} to itself")
    order = _order_symbols([symbol for _, symbol in lines.fields])
    listed_fields = [[lines.fields[column, symbol] for symbol in order] for column in range(count)]
    fields = checks.finite(listed_fields, f"the h of {path}")
    is_modelled = fields.any(axis=1) | np.isin(range(count), [i, j])
    if "-" not in order or size == 2 or not len(i):  # It is no model of a family.
        is_modelled[:] = True
    if (entries := is_modelled.sum() * size) > MAX_ENTRIES:
        raise ValueError(f"{path} has {entries:,} columns × symbols; the limit is {MAX_ENTRIES:,}")
    starts = size * (np.cumsum(is_modelled) - 1)
    places = np.array([order.index(symbol) for symbol in lines.symbols])
    upper = np.zeros((entries, entries), "f")
    couplings = checks.finite(lines.couplings, f"the J of {path}")
    upper[starts[i] + places[a], starts[j] + places[b]] = couplings
    machine = from_one_hot(upper + upper.T, fields[is_modelled].ravel(), size)
    if order == list(SPINS):
        return machine
    alphabet = alignments.ALPHABETS["protein"] if order == NUMBERED_PROTEIN else order
    return replace(machine, encoding=alignments.encoding(alphabet, is_modelled))


def _order_symbols(symbols: list[str]) -> list[str]:
    """In the order of their alphabet or of their numbers, and otherwise as the file lists them."""
    order = list(dict.fromkeys(symbols))
    if all(symbol.isdecimal() for symbol in order):
        return sorted(order, key=int)
    alphabets = alignments.ALPHABETS.values()
    return next((list(letters) for letters in alphabets if set(letters) == set(order)), order)


def from_one_hot(weights: np.ndarray, biases: np.ndarray, size: int) -> Machine:
    """The machine with these parameters of one-hot units with `size` values each."""
    offset = 0.0
    if size == 2:  # A binary unit has no parameters for being off, so those go into the others.
        offset = -biases[::2].sum() - weights[::2, ::2].sum() / 2
        rises = weights[1::2] - weights[::2]
        biases = np.diff(biases)[::2] + rises[:, ::2].sum(1)
        weights = rises[:, 1::2] - rises[:, ::2]
    categories = () if size == 2 else (size,) * (len(biases) // size)
    group = Group("visible", len(biases), categories=categories)
    params = Params({"visible:visible": np.triu(weights, 1)}, {"visible": biases})  # type: ignore[dict-item]
    layout = Layout((group,), (Link("visible", "visible"),))
    return Machine(layout, *jax.device_put((params, np.float32(offset))))


def _parse(path: PathLike) -> _Lines:
    """The first line says whether it is an Ising model, whose lines become those of two symbols."""
    symbols, indices, couplings, fields = lines = _Lines({}, array("i"), array("f"), {})

    def add_coupling(i: str, j: str, a: str, b: str, value: float) -> None:
        numbers = symbols.setdefault(a, len(symbols)), symbols.setdefault(b, len(symbols))
        indices.extend((int(i), int(j), *numbers))
        couplings.append(value)

    def add_field(i: str, a: str, value: float) -> None:
        symbols.setdefault(a, len(symbols))
        fields[int(i), a] = value

    number, is_ising = 0, None
    with (gzip.open if files.is_gzip(path) else open)(path, "rt", encoding="utf-8-sig") as file:
        try:
            for number, line in enumerate(file, 1):  # noqa: B007
                if not (words := line.split()) or words[0].startswith("#"):
                    continue
                if is_ising is None:
                    is_ising = (words[0], len(words)) in (("J", 4), ("h", 3))
                match words:
                    case "J", i, j, a, b, value if not is_ising and (i + j).isdecimal():
                        add_coupling(i, j, a, b, float(value))
                    case "h", i, a, value if not is_ising and i.isdecimal():
                        add_field(i, a, float(value))
                    case "J", i, j, value if is_ising and (i + j).isdecimal():
                        for a, b in product(SPINS, SPINS):
                            add_coupling(i, j, a, b, SPINS[a] * SPINS[b] * float(value))
                    case "h", i, value if is_ising and i.isdecimal():
                        for a, spin in SPINS.items():
                            add_field(i, a, spin * float(value))
                    case _ if is_ising:
                        raise ValueError("it is neither J i j value nor h i value")
                    case _:
                        raise ValueError("it is neither J i j a b value nor h i a value")
        except (ValueError, OverflowError, EOFError) as error:
            raise ValueError(f"{path} is damaged at line {number:,}: {error}") from error
    return lines
