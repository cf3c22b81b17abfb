"""Kinds of unit. Each knows its distribution given the local fields and a clamp.

A new kind is a file here that follows the protocols in `conditional.py`.
"""

from bmjax.machine.units.conditional import Concatenated, Conditional, Continuous, Joint

__all__ = ["Concatenated", "Conditional", "Continuous", "Joint"]
