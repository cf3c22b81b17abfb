"""The files in which dimod stores a model: its binary format, and its JSON."""

import json
from decimal import Decimal
from typing import Any

import numpy as np

from bmjax.solver.formats import lines
from bmjax.solver.formats.lines import FormatError
from bmjax.solver.formats.problem import Problem

MAGIC = b"DIMOD"  # Its binary files start so, and go on with the kind of model.


def from_binary(raw: bytes, format: str | None) -> Problem:
    """The model that a BQM's `to_file` wrote. Reading it needs dimod."""
    if not raw.startswith(MAGIC + b"BQM"):
        raise FormatError(
            "is one of dimod's models, but not a BinaryQuadraticModel: convert it to one"
        )
    try:
        import dimod
    except ImportError:
        raise FormatError('is a model of dimod\'s: pip install "bmjax[dimod]"') from None
    try:
        bqm = dimod.BinaryQuadraticModel.from_file(raw)
    except Exception as error:  # dimod has no particular error for a damaged file.
        cause = f"{type(error).__name__}: {error}"
        raise FormatError(f"is a file that dimod cannot read: {cause}") from None
    labels = tuple(bqm.variables)
    linear, (first, second, quadratic), offset = bqm.to_numpy_vectors(labels)
    numbers = np.concatenate([linear, quadratic, [offset]]).tolist()
    return _problem(bqm.vartype.name, labels, (first, second), numbers, format)


def from_json(text: str, format: str | None) -> Problem:
    """The model of a BQM's `to_serializable`, without dimod, which would round it to float64."""
    try:
        fields = json.loads(text, parse_float=_parse_without_rounding)
    except (ValueError, ArithmeticError) as error:
        raise FormatError(f"is damaged JSON: {error}") from None
    if fields.get("type") != "BinaryQuadraticModel":
        raise FormatError("is JSON, but not from a BinaryQuadraticModel's to_serializable")
    per_pair = "quadratic_biases", "quadratic_head", "quadratic_tail"
    keys = "variable_labels", "linear_biases", *per_pair
    if missing := [key for key in keys if not isinstance(fields.get(key), list)]:
        raise FormatError(f"is a damaged BinaryQuadraticModel: it has no list {missing[0]}")
    labels, linear, quadratic, first, second = (fields[key] for key in keys)
    labels, vartype = _as_label(labels), fields.get("variable_type")
    if not (
        vartype in ("BINARY", "SPIN")
        and len(set(labels)) == len(labels) == len(linear)
        and len(first) == len(second) == len(quadratic)
        and all(isinstance(end, int) and 0 <= end < len(labels) for end in first + second)
        and all(i != j for i, j in zip(first, second, strict=True))
    ):
        raise FormatError(
            "is a damaged BinaryQuadraticModel: it needs a variable_type, a linear bias for"
            " each distinct label, and two different variables for each quadratic bias"
        )
    numbers = [*linear, *quadratic, fields.get("offset")]
    return _problem(vartype, labels, (first, second), numbers, format)


def _parse_without_rounding(text: str) -> float | Decimal:
    """dimod writes a float64 in its shortest spelling. Any other spelling keeps its digits."""
    return float(text) if Decimal(text) == Decimal(repr(float(text))) else Decimal(text)


def _as_label(value: Any) -> Any:
    """JSON stores a tuple as a list."""
    if isinstance(value, list):
        return tuple(map(_as_label, value))
    return str(value) if isinstance(value, dict | Decimal) else value


def _problem(
    vartype: str, labels: tuple, ends: tuple, numbers: list, format: str | None
) -> Problem:
    """`numbers` has the linear biases, those of the pairs in `ends`, and the offset."""
    if not all(isinstance(number, int | float | Decimal) for number in numbers):
        raise FormatError("has a bias that is not a number")
    values = [str(Decimal(number)) for number in numbers]
    floats = np.array(values, float)
    if not (abs(floats) <= lines.MAX_WEIGHT).all():
        raise FormatError(f"has a bias that is not finite, or is past {lines.MAX_WEIGHT:g}")
    if np.count_nonzero(floats) != sum(map(bool, numbers)):
        raise FormatError("has a bias that is too near 0 for float64")
    vartype, offset = vartype.lower(), values.pop()
    lines.require_format(format, source := f"dimod's {vartype} model", vartype)
    pairs = np.column_stack([np.append(np.arange(len(labels)), end) for end in ends]).astype(int)
    return Problem(vartype, len(labels), pairs, values, False, source, offset, labels)
