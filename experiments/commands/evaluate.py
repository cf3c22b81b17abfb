"""`bmjax evaluate`: the likelihood of a table under a saved model."""

import json
from typing import Any

import jax

import bmjax
from bmjax.io import models
from bmjax.io.tables import binary, matching
from bmjax.io.tables.reading import Options
from bmjax.machine.clamps import ClampArray

from ..messages import warn
from ..reports import likelihoods


def evaluate(
    model: str, data: str, as_json: bool, seed: int, reading: dict[str, Any], **options: Any
) -> None:
    machine, columns, encoding = models.read(model)
    if encoding:
        words = matching.read(data, encoding, Options(**reading), warn)[1]
        cells = encoding.one_hot(encoding.bins(words))
    else:
        table, cells = binary.read(data, machine.layout.observed, columns, Options(**reading))
        binary.require_inputs(table, cells, machine.layout.count("input"))
    found = bmjax.evaluate(jax.random.key(seed), machine, ClampArray.from_coded(cells), **options)
    fields = likelihoods.fields(found)
    for warning in found.warnings:
        warn(warning)
    value, count = found.log_likelihood, len(cells)
    if as_json:
        print(json.dumps({"log_likelihood": value, "rows": count} | fields))
    else:
        print(f"log-likelihood of {count} rows: {likelihoods.sentence(value, fields)}")
