"""Finding one-hot codes among binary columns."""

import numpy as np

from bmjax.machine.clamps import Known, to_clamp
from bmjax.machine.units.categorical import Sizes


def find_codes(data: Known) -> Sizes:
    """Split the columns into runs that look like one-hot codes, and single columns.

    A run is a code if no row has two of it on, and 99% of the rows that know it have one.
    """
    rows, sizes = to_clamp(data, "data"), list[int]()
    while (start := sum(sizes)) < rows.shape[1]:
        on, known = np.zeros(len(rows), int), np.ones(len(rows), bool)
        size = 1
        for stop in range(start, rows.shape[1]):
            on, known = on + rows.values[:, stop], known & rows.mask[:, stop]
            if on.max() > 1:
                break
            if known.any() and on[known].mean() >= 0.99:
                size = stop + 1 - start
        sizes.append(size)
    return tuple(sizes)
