"""A pairwise machine as adabmDCA's lines: `J i j a b value` and `h i a value`, columns from 0."""

import gzip
import re
from array import array
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from bmjax import checks
from bmjax.io import alignments, files
from bmjax.io.atomic import PathLike, replacing
from bmjax.io.tables.encoding import Encoding
from bmjax.machine import Group, Layout, Link, Machine, Params
from bmjax.machine.conversions import to_dense

SYMBOLS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
MOST_ENTRIES = 2**14


def symbols_of(machine: Machine, encoding: Encoding) -> str:
    """An alignment's alphabet, or else each value's number."""
    layout, (width, *others) = machine.layout, {max(2, own) for own in machine.layout.widths}
    layout.require_discrete("adabmDCA's format")
    if layout.count("input", "hidden") or others or width > len(SYMBOLS):
        raise ValueError(
            "adabmDCA's format holds pairwise models alone: no inputs, no hidden units, and as many"
            f" values in every column, {len(SYMBOLS)} at most"
        )
    return alignments.alphabet_of(encoding) or SYMBOLS[:width]


def write(path: PathLike, machine: Machine, symbols: str) -> None:
    """Nine digits keep every float32. The machine's constant offset is left out."""
    table, size = machine.layout.unit_table, len(symbols)
    weights, biases = map(np.asarray, to_dense(machine))
    count, at = len(table.sizes), table.unit * size + table.value + table.binary[table.unit]
    couplings, fields = np.zeros((count * size,) * 2, "f"), np.zeros(count * size, "f")
    couplings[np.ix_(at, at)], fields[at] = weights, biases
    blocks = couplings.reshape(count, size, count, size).swapaxes(1, 2)
    form = "".join(f"J @ {a} {b} %.9g\n" for a in symbols for b in symbols)
    with replacing(path) as raw:
        file = gzip.GzipFile("", "wb", 1, raw, 0) if files.is_gzip(path) else raw
        for i, j in zip(*np.triu_indices(count, 1), strict=True):
            file.write(
                (form.replace("@", f"{i} {j}") % tuple(blocks[i, j].ravel().tolist())).encode()
            )
        for k, value in enumerate(fields.tolist()):
            file.write(f"h {k // size} {symbols[k % size]} {value:.9g}\n".encode())
        if file is not raw:
            file.close()


def is_potts(path: PathLike) -> bool:
    start = files.read_bytes(path, 4096).removeprefix(b"\xef\xbb\xbf")
    return bool(re.match(rb"\s*(#.*\s+)*[Jh]\s+\d+\s", start))


def read(path: PathLike) -> Machine:
    """A pair that is listed in both orders has their sum, as in adabmDCA. An absent one is 0."""
    symbols, indices, values, fields = _parsed(path)
    count, size = 1 + max((i for i, _ in fields), default=-1), len(symbols)
    if (
        len(fields) != count * size
        or size < 2
        or max(indices[::4] + indices[1::4], default=0) >= count
    ):
        raise ValueError(f"{path} is cut short, or lacks the h line of some column and symbol")
    if count * size > MOST_ENTRIES:
        raise ValueError(
            f"{path} has {count * size:,} columns × symbols; the limit is {MOST_ENTRIES:,}"
        )
    known = next((a for a in alignments.ALPHABETS.values() if set(a) == set(symbols)), None)
    order = list(known or dict.fromkeys(symbol for _, symbol in fields))
    i, j, a, b = np.frombuffer(indices, np.int32).reshape(-1, 4).T
    places, upper = (
        np.array([order.index(own) for own in symbols]),
        np.zeros((count * size,) * 2, "f"),
    )
    upper[i * size + places[a], j * size + places[b]] = checks.finite(values, f"the J of {path}")
    if (i == j).any():
        raise ValueError(f"{path} couples column {i[i == j][0]} to itself")
    weights, offset = upper + upper.T, 0.0
    biases = checks.finite(
        [fields[k, own] for k in range(count) for own in order], f"the h of {path}"
    )
    if size == 2:  # a binary unit's off has no weights
        offset = -biases[::2].sum() - weights[::2, ::2].sum() / 2
        rises = weights[1::2] - weights[::2]
        weights, biases = (
            rises[:, 1::2] - rises[:, ::2],
            np.diff(biases)[::2] + rises[:, ::2].sum(1),
        )
    group = Group("visible", len(biases), categories=(size,) * count * (size > 2))
    params = Params({"visible:visible": np.triu(weights, 1)}, {"visible": biases})  # type: ignore[dict-item]
    machine = Machine(
        Layout((group,), (Link("visible", "visible"),)),
        *jax.device_put((params, np.float32(offset))),
    )
    return (
        machine
        if order == ["0", "1"]
        else replace(machine, encoding=alignments.encoding(order, count))
    )


def _parsed(path: PathLike) -> tuple[dict[str, int], array, array, dict[tuple[int, str], float]]:
    symbols: dict[str, int] = {}
    indices, values, fields = array("i"), array("f"), {}
    with (gzip.open if files.is_gzip(path) else open)(
        Path(path), "rt", encoding="utf-8-sig"
    ) as file:
        number, number_of = 0, lambda symbol: symbols.setdefault(symbol, len(symbols))
        try:
            for number, line in enumerate(file, 1):  # noqa: B007
                match line.split():
                    case "J", i, j, a, b, value if i.isdecimal() and j.isdecimal():
                        indices.extend((int(i), int(j), number_of(a), number_of(b)))
                        values.append(float(value))
                    case "h", i, a, value if i.isdecimal():
                        fields[int(i), a], _ = float(value), number_of(a)
                    case [first, *_] if not first.startswith("#"):
                        raise ValueError("it is neither J i j a b value nor h i a value")
        except (ValueError, OverflowError, EOFError) as error:
            raise ValueError(f"{path} is damaged at line {number:,}: {error}") from error
    return symbols, indices, values, fields
