"""Figures, drawn from a run's or a sweep's folder alone."""

from .run import draw_run
from .sweep import draw_sweep

__all__ = ["draw_run", "draw_sweep"]
