"""`bmjax evaluate`: the likelihood of a table under a saved model."""

import json
from typing import Any

import jax

import bmjax
from bmjax.data_rows import read_rows
from bmjax.tables.encoding import encoding_of
from bmjax.tables.formats.reading import Options

from ..messages import say, warn
from ..reports import likelihood_lines


def evaluate(
    model: str, data: str, as_json: bool, seed: int, reading: dict[str, Any], **options: Any
) -> None:
    """Rows that hold a value which the model has not seen are counted, and left out of the mean."""
    machine = bmjax.load(model)
    file_rows = read_rows(data, encoding_of(machine), Options(**reading), warn)
    rows = file_rows.possible_rows()
    evaluation = bmjax.evaluate(jax.random.key(seed), machine, rows, **options)
    fields = likelihood_lines.fields(evaluation)
    for warning in evaluation.warnings:
        warn(warning)
    mean, unseen_rows = evaluation.log_likelihood, len(file_rows.rows) - len(rows)
    if as_json:
        counts = {"rows": len(rows), "unseen_rows": unseen_rows}
        say(json.dumps({"log_likelihood": mean} | counts | fields))
    else:
        say(f"log-likelihood of {len(rows)} rows: {likelihood_lines.sentence(mean, fields)}")
        say(*likelihood_lines.unseen_rows_lines(unseen_rows, data))
