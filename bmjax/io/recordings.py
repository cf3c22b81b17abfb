"""Arrays of zeros and ones in MATLAB files, such as the spikes of many neurons."""

import io
import zlib

import numpy as np

from bmjax.io import files
from bmjax.io.atomic import PathLike
from bmjax.machine.naming import listed


def read(path: PathLike, name: str | None, unit_axis: int) -> np.ndarray:
    """The array with that name, or the only one. Its axis of units comes last."""
    from scipy import sparse  # slow to import
    from scipy.io import loadmat, matlab

    data = io.BytesIO(files.read_bytes(path))
    try:
        found = loadmat(data)
    except NotImplementedError as error:
        raise ValueError(f"{path} is in MATLAB's format 7.3: save it with -v7") from error
    except (ValueError, TypeError, IndexError, OSError, zlib.error, matlab.MatReadError) as error:
        raise ValueError(f"{path} is damaged or is not a .mat file: {error}") from error
    names = [own for own in found if not own.startswith("__")]
    if name not in names and (name or len(names) != 1):
        raise ValueError(f"give the name of one of the arrays of {path}: {listed(names, 12)}")
    array = found[name or names[0]]
    array = array.toarray() if sparse.issparse(array) else array
    if array.dtype.kind in "VO":
        raise ValueError(f"{path} has a struct or cells: save the array of spikes by itself")
    if array.dtype.kind not in "biuf" or not -array.ndim <= unit_axis < array.ndim:
        raise ValueError(
            f"{path} has {array.dtype} {array.shape}, not numbers with an axis {unit_axis}"
        )
    if (wrong := (array != 0) & (array != 1) & (array == array)).any():
        raise ValueError(f"{path} must hold zeros and ones, but has {array[wrong][0]:g}")
    return np.moveaxis(array, unit_axis, -1)
