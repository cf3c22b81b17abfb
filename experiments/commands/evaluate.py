"""`bmjax evaluate`: the likelihood of a table under a saved model."""

import json
from typing import Any

import jax

import bmjax
from bmjax.internal import Options, models, read_rows

from ..messages import say, warn
from ..reports import likelihood_lines


def evaluate(
    model: str, data: str, as_json: bool, seed: int, reading: dict[str, Any], **options: Any
) -> None:
    machine = bmjax.load(model)
    rows = read_rows(data, models.encoding_of(machine), Options(**reading), warn)[0]
    found = bmjax.evaluate(jax.random.key(seed), machine, rows, **options)
    fields = likelihood_lines.fields(found)
    for warning in found.warnings:
        warn(warning)
    value, count = found.log_likelihood, len(rows)
    if as_json:
        say(json.dumps({"log_likelihood": value, "rows": count} | fields))
    else:
        say(f"log-likelihood of {count} rows: {likelihood_lines.sentence(value, fields)}")
