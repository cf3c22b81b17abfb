"""`bmjax sample`: rows drawn from a saved model."""

from typing import Any

import jax
import numpy as np

import bmjax
from bmjax.families import alignments, formats
from bmjax.inference.conditionals import Effort
from bmjax.io import files
from bmjax.tables import matching, samples
from bmjax.tables.encoding import encoding_of
from bmjax.tables.formats import writing
from bmjax.tables.formats.reading import Options

from ..messages import say, warn
from ..reports.progress import phase
from . import outputs

MAX_CELLS = 10**8  # The whole table is built in memory before it is written.


def sample(
    model: str,
    count: int,
    inputs: str | None,
    fixed: list[tuple[str, str]] | None,
    output: str,
    overwrite: bool,
    seed: int,
    cycles: int,
    effort: float,
    unsettled: bool,
    reading: dict[str, Any],
) -> None:
    """Check the output and the model, draw the rows, and write them as a table or as FASTA."""
    suffixes = *writing.FORMATS, *formats.SUFFIXES
    outputs.check([outputs.Output(output, suffixes)], [model, inputs], overwrite)
    machine = bmjax.load(model)
    encoding = encoding_of(machine)
    layout, input_count = machine.layout, machine.layout.count("input")
    alphabet = alignments.alphabet_of(encoding) or ""
    as_fasta = files.suffix(output) in formats.SUFFIXES
    if as_fasta and not alphabet:
        raise ValueError(f"cannot write {output} as FASTA: {model} is not an alignment's model")
    if not as_fasta:
        writing.check_of_model(output, encoding, count)
    if count * len(layout.widths) > MAX_CELLS or count * layout.observed > 10 * MAX_CELLS:
        raise ValueError(f"{count} rows would pass the limit of {MAX_CELLS:,} cells")
    if bool(input_count) != (inputs is not None):
        raise ValueError(
            f"{model} is an input-output machine: give a table of its inputs with --inputs"
            if input_count
            else f"--inputs is for input-output machines, and {model} has no inputs"
        )
    known, copied_inputs = np.ma.array(np.zeros((1, layout.observed)), mask=True), {}
    if inputs is not None:
        cells = matching.read(inputs, encoding, Options(**reading), warn, inputs=True)[1]
        known = encoding.rows(cells)
        known[:, input_count:] = np.ma.masked
        if not encoding.is_identity:  # The input cells are written back as they were typed.
            copied_inputs = {k: cells[k] for k in encoding.modelled if encoding.columns[k].input}
    if fixed:
        row = samples.fixed_row(encoding, fixed, is_sequence=bool(alphabet))
        known = np.ma.where(np.ma.getmaskarray(row), known, row)
    rows = draw(jax.random.key(seed), machine, known, count, cycles, Effort(effort, unsettled))
    if as_fasta:
        symbols = np.full((count, encoding.width), alphabet.index("-"), np.int8)
        symbols[:, encoding.units] = rows.reshape(count, -1, len(alphabet)).argmax(axis=2)
        names = [f"sample_{number + 1}" for number in range(count)]
        files.write_bytes(output, alignments.as_fasta(names, symbols, alphabet))
        return say(f"wrote {count} sequences to {output}")
    words = encoding.words(rows, np.random.default_rng(seed))
    files.write_bytes(output, writing.of_model(output, encoding, words, copied_inputs))
    say(f"wrote {count} rows to {output}")


def draw(
    key: jax.Array, machine: bmjax.Machine, known: Any, count: int, cycles: int, effort: Effort
) -> np.ndarray:
    with phase("sampling") as bar:
        return samples.draw(key, machine, known, count, cycles, effort, bar.update)
