"""`bmjax export`: a pairwise model as adabmDCA's parameter lines."""

import bmjax
from bmjax.families import alignments, potts
from bmjax.tables.encoding import encoding_of

from ..messages import say
from . import outputs


def export(model: str, output: str, overwrite: bool) -> None:
    planned = outputs.Output(output, [".dat", ".txt"], outputs.PARAMETER_LINES)
    outputs.check([planned], [model], overwrite)
    machine = bmjax.load(model)
    encoding = encoding_of(machine)
    symbols = potts.symbols_of(machine, encoding)
    potts.write(output, machine, symbols)
    say(f"wrote {len(machine.layout.widths):,} columns to {output}, in the alphabet {symbols}")
    if alignments.alphabet_of(encoding) and (left_out := encoding.width - len(encoding.units)):
        say(f"the {left_out:,} that the model left out keep their numbers, with fields of 0")
    if offset := float(machine.offset):
        say(f"its energies lack the model's constant, {offset:g}")
