"""NumPy's `.npy`. Filling keeps the array's dtype, and every known entry."""

import io
from collections.abc import Sequence

import numpy as np

from bmjax.tables.cells import numerals
from bmjax.tables.formats.sheets import Fills, Sheet


def read(path: str, raw: bytes) -> tuple[Sheet, np.ndarray]:
    """A sheet that can fill the array but has no records, and the array itself."""
    try:
        values = np.lib.format.read_array(io.BytesIO(raw), allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is damaged or is not an .npy of numbers: {error}") from error
    if values.dtype.kind not in "biuf" or values.ndim != 2:
        raise ValueError(f"{path} must hold rows of numbers, not {values.dtype} {values.shape}")
    if not values.size:
        raise ValueError(f"{path} is empty: it has no rows of data")

    def fill(fills: Fills) -> bytes:
        words = {word for cells in fills.values() for word in cells.values()}
        entries, changed = {word: _entry(path, word, values.dtype) for word in words}, values.copy()
        for row, cells in fills.items():
            changed[row, list(cells)] = [entries[word] for word in cells.values()]
        return array_bytes(changed)

    return Sheet("npy", [], fill, f"an array of {values.dtype}"), values


def new(path: str, rows: Sequence[Sequence[str]]) -> bytes:
    """A new array, with NaN for blanks. It is float64, or int64 if only that is exact."""
    numbers = {word: parse_number(path, word) if word else np.nan for row in rows for word in row}
    rounded = [word for word, value in numbers.items() if word and float(value) != value]
    are_whole = all(value % 1 == 0 and abs(value) < 2**63 for value in numbers.values())
    if rounded and not are_whole:
        raise ValueError(f"{path} would round {rounded[0][:40]}: write CSV")
    dtype = np.int64 if rounded else np.float64
    entries = {word: dtype(value) for word, value in numbers.items()}
    return array_bytes(np.array([[entries[word] for word in row] for row in rows], dtype))


def parse_number(path: str, word: str, decimal: str = ".") -> float:
    value = numerals.exact(word, decimal)
    if value is None:
        raise ValueError(f"{path} can hold only numbers, not {word[:40]!r}: write CSV")
    return value


def array_bytes(values: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, values)
    return buffer.getvalue()


def _entry(path: str, word: str, dtype: np.dtype) -> np.ndarray:
    value = parse_number(path, word)
    with np.errstate(all="ignore"):
        entry = np.array(value).astype(dtype)
    if not (np.isfinite(entry) if dtype.kind == "f" else entry.item() == value):
        raise ValueError(f"{path} holds {dtype}, which cannot be filled with {word}: write CSV")
    return entry
