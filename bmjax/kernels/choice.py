"""Which back end samples."""

import logging
import os
from functools import cache

from bmjax import devices
from bmjax.kernels.native import library

MISSING = "the native kernels were not built: install a C++17 compiler, and then bmjax again"


def back_end() -> str:
    """The native kernels' instruction set, or "jax". BMJAX_KERNEL overrides the choice."""
    asked = os.environ.get("BMJAX_KERNEL", "").strip().lower()
    on_a_cpu = devices.on_a_cpu()
    if asked == "jax" or not (asked or on_a_cpu):
        return "jax"
    if asked not in (known := ("", "jax", "native", *library.INSTRUCTION_SETS)):
        raise ValueError(f"BMJAX_KERNEL must be one of {', '.join(known[1:])}; got {asked!r}")
    if not asked and not library.usable():
        return _fall_back()
    if not (on_a_cpu and library.usable()):
        raise ValueError(
            f"BMJAX_KERNEL is {asked}, but {MISSING if on_a_cpu else 'JAX uses no CPU'}"
        )
    if asked not in ("", "native", *library.usable()):
        raise ValueError(
            f"BMJAX_KERNEL is {asked}, but here only {', '.join(library.usable())} run"
        )
    return asked if asked in library.usable() else library.usable()[-1]


@cache
def _fall_back() -> str:
    logging.getLogger("bmjax").warning(
        "sampling in plain JAX, which is slower on a CPU, because %s"
        " (BMJAX_KERNEL=jax hides this line)",
        MISSING,
    )
    return "jax"
