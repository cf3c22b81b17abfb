"""Arrays of zeros and ones in MATLAB files, such as the spikes of many neurons."""

import io
import math
import zlib

import numpy as np

from bmjax.io import files
from bmjax.io.atomic import PathLike
from bmjax.machine.naming import quote_words

# With fewer time bins than this for each cell, an array may as well be stored the other way round.
MIN_BINS_PER_CELL = 10


def read(path: PathLike, name: str | None, unit_axis: int | None) -> np.ndarray:
    """The array with that name, or the only one. Its axis of units comes last."""
    from scipy import sparse  # slow to import
    from scipy.io import loadmat, matlab

    data = io.BytesIO(files.read_bytes(path))
    try:
        variables = loadmat(data)
    except NotImplementedError as error:
        raise ValueError(f"{path} is in MATLAB's format 7.3: save it with -v7") from error
    except (ValueError, TypeError, IndexError, OSError, zlib.error, matlab.MatReadError) as error:
        raise ValueError(f"{path} is damaged or is not a .mat file: {error}") from error
    names = [key for key in variables if not key.startswith("__")]
    if name not in names and (name or len(names) != 1):
        raise ValueError(f"give the name of one of the arrays of {path}: {quote_words(names, 12)}")
    array = variables[name or names[0]]
    array = array.toarray() if sparse.issparse(array) else array
    if array.dtype.kind in "VO":
        raise ValueError(f"{path} has a struct or cells: save the array of spikes by itself")
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{path} has {array.dtype} {array.shape}, not numbers")
    if (wrong := (array != 0) & (array != 1) & ~np.isnan(array)).any():
        raise ValueError(f"{path} must hold zeros and ones, but has {array[wrong][0]:g}")
    if unit_axis is None:
        unit_axis = _default_unit_axis(path, array.shape)
    if not -array.ndim <= unit_axis < array.ndim:
        raise ValueError(f"{path} has the shape {array.shape}, with no axis {unit_axis}")
    return np.moveaxis(array, unit_axis, -1)


def _default_unit_axis(path: PathLike, shape: tuple[int, ...]) -> int:
    """Axis 1, as in time × cells and in repeats × cells × time, unless that may well be time."""
    cells = shape[1]
    if cells < max(shape) and math.prod(shape) >= MIN_BINS_PER_CELL * cells**2:
        return 1
    suggestions = (
        f"dataset.unit_axis={axis} for {size:,} cells" for axis, size in enumerate(shape)
    )
    raise ValueError(
        f"{path} is {' × '.join(map(str, shape))}, and does not say which axis has the cells: give"
        f" {', or '.join(suggestions)}"
    )
