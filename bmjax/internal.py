"""What the application uses beyond the public names. None of it is promised to anyone else."""

# ruff: noqa: F401
from typing import TYPE_CHECKING

from bmjax import lazy

if TYPE_CHECKING:
    from bmjax import compatibility, devices
    from bmjax.estimators import training_data
    from bmjax.estimators.statistics import mean_square
    from bmjax.imputation import filling, recipe
    from bmjax.inference import mixing
    from bmjax.inference.evaluation import Evaluation, Evaluator
    from bmjax.inference.monitoring import Monitor
    from bmjax.io import archives, atomic, files, models
    from bmjax.io.tables import description, matching, numerals, reading, writing
    from bmjax.io.tables.columns import Column
    from bmjax.io.tables.encoding import Encoding
    from bmjax.io.tables.reading import Options, Table
    from bmjax.kernels import back_end
    from bmjax.learning import centring
    from bmjax.learning.driver import Callback, Progress, drive
    from bmjax.learning.optimizer import build_optimizer, needs_loss
    from bmjax.learning.step import Learner, State, Status
    from bmjax.machine import Layout, couplings, parameter_count, precision, restrict, scales
    from bmjax.machine.clamps import ClampArray, unpacked
    from bmjax.machine.known import data_clamp, free_phase, row_clamp
    from bmjax.sampling import drawing
    from bmjax.sampling.mean_field import mean_field_means

__all__, __getattr__ = lazy.exports(__name__, __file__)
