"""One style for every figure, and saving it as PDF, PNG and CSV."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import LogLocator, NullFormatter

from bmjax.io import atomic
from bmjax.tables.cells.labels import escape_formula

COLUMN_INCHES = 3.4
MAX_TICK_NAMES = 40  # More would be too small to read.
# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
SHADES = mpl.colormaps["gray_r"].with_extremes(bad=COLOURS[5])
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
DASHES = ("-", "--", "-.", ":")
FAILURE_MARK: dict[str, Any] = {"marker": "x", "linestyle": "", "markersize": 4, "mew": 0.9}
LABELS = {
    "hottest": "Highest temperature",
    "swap_rate": "Lowest swap\nacceptance rate",
    "train_recall": "Training recall",
    "valid_recall": "Validation recall",
    "test_accuracy": "Test accuracy",
    "test_recall": "Test recall",
    "step": "Gradient steps",
    "kl": "KL divergence (nats)",
    "cooccurrence_gap": "Co-occurrence gap\n(RMS of $p^+ - p^-$)",
    "cooccurrence_gap_max": "Largest $|p^+ - p^-|$\n(probability)",
    "train_log_likelihood": "Training log-likelihood\n(nats per row)",
    "training_fit": "Pearson $r$, training chains\n(noise-corrected)",
    "valid_log_likelihood": "Validation log-likelihood\n(nats per row)",
    "test_log_likelihood": "Test log-likelihood\n(nats per row)",
    "learning_seconds": "Training time (s)",
    "fit": "Pearson $r$ of the correlations",
    "precision": "Contact precision (PPV)",
    "success": "Success rate",
    "completion_accuracy": "Completion accuracy",
}
STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.title_fontsize": 7,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "axes.prop_cycle": cycler(color=COLOURS),
    "lines.linewidth": 1.2,
    "lines.markersize": 3,
    "image.interpolation": "none",
    "pdf.fonttype": 42,  # embedded TrueType
    "savefig.dpi": 300,
}


class Numbers:
    """The plotted numbers, as the rows of a tidy table."""

    def __init__(self) -> None:
        self.rows: list[tuple] = []

    def add(self, columns: Mapping[str, Any]) -> None:
        """Add rows from columns that broadcast together. The first call names the columns."""
        if not self.rows:
            self.rows.append(tuple(map(escape_formula, columns)))
        arrays = np.broadcast_arrays(*map(np.atleast_1d, columns.values()))
        self.rows += zip(*map(_to_cells, arrays), strict=True)


def _to_cells(array: np.ndarray) -> list[str]:
    words = array.ravel().astype(str).tolist()
    return list(map(escape_formula, words)) if array.dtype.kind in "UO" else words


@contextmanager
def figure(
    folder: Path, name: str, height: float, columns: int = 1
) -> Iterator[tuple[Figure, Numbers]]:
    """A figure so many `columns` wide and `height` inches high, saved under `folder`/figures."""
    with mpl.rc_context(STYLE):
        drawing = Figure((columns * COLUMN_INCHES, height), layout="constrained")
        numbers = Numbers()
        yield drawing, numbers
        ConstrainedLayoutEngine().execute(drawing)  # Otherwise every file would do it again.
        drawing.set_layout_engine(None)
        (folder / "figures").mkdir(exist_ok=True)
        for kind, metadata in (("pdf", {"CreationDate": None}), ("png", {})):
            with atomic.replacing(folder / "figures" / f"{name}.{kind}") as file:
                drawing.savefig(file, format=kind, metadata=metadata)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(numbers.rows)
    atomic.write_text(folder / "figures" / f"{name}.csv", text.getvalue())


def label(name: str) -> str:
    return LABELS.get(name, verbatim(name.replace("_", " ").capitalize()))


def verbatim(text: str) -> str:
    """A user's text, kept from being read as mathematics."""
    return text.replace("$", r"\$")


def name_ticks(axis: Axis, names: Sequence[str], start: float = 0, **style: Any) -> bool:
    """Name each row or column if there are few enough to read, and return whether there were."""
    if len(names) > MAX_TICK_NAMES:
        return False
    short = [verbatim(name if len(name) <= 20 else f"{name[:13]}…{name[-6:]}") for name in names]
    is_turned = axis.axis_name == "x" and max(map(len, names)) > 2  # type: ignore[attr-defined]
    font: dict = {"rotation": 90 if is_turned else 0, "size": min(7, 170 / len(names))}
    axis.set_ticks(start + np.arange(len(names)), short, **font, **style)
    axis.set_tick_params(length=0)
    return True


def band(axes: Axes, x: Any, samples: np.ndarray, **line: Any) -> dict[str, np.ndarray]:
    """Draw the median of `samples` (samples, points) with its quartiles, and return all three."""
    low, middle, high = np.quantile(samples, [0.25, 0.5, 0.75], axis=0)
    (curve,) = axes.plot(x, middle, **line)
    if len(samples) > 1:
        axes.fill_between(x, low, high, color=curve.get_color(), alpha=0.2, linewidth=0)
    return {"median": middle, "q25": low, "q75": high}


def log_scale_if_wide(axes: Axes) -> None:
    """Use a logarithmic y axis where the values are positive and span a factor of 20."""
    low, high = axes.dataLim.intervaly
    if 0 < 20 * low < high:
        logarithmic(axes, "y")


def logarithmic(axes: Axes, which: str) -> None:
    """Make the "x" or "y" axis logarithmic, labelled with plain numbers."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    if high < 200 * low:  # Over so few decades, the powers of 10 alone would be too few ticks.
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 30 * low else (1, 3)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())
