"""`bmjax export`: a pairwise model as adabmDCA's parameter lines."""

import bmjax
from bmjax.families import potts
from bmjax.tables.encoding import encoding_of

from ..messages import say
from . import outputs


def export(model: str, output: str, overwrite: bool) -> None:
    planned = outputs.Output(output, [".dat", ".txt"], outputs.PARAMETER_LINES)
    outputs.check([planned], [model], overwrite)
    machine = bmjax.load(model)
    symbols = potts.symbols_of(machine, encoding_of(machine))
    potts.write(output, machine, symbols)
    say(f"wrote {len(machine.layout.widths):,} columns to {output}, in the alphabet {symbols}")
    if offset := float(machine.offset):
        say(f"its energies lack the model's constant, {offset:g}")
