"""A deep machine's lower layers, which a run learns first and keeps in its folder."""

from dataclasses import replace

import jax

import bmjax

from ..config import Learning, build
from ..folders.run_folder import RunFolder
from ..reports.progress import phase
from .assembly import Assembly, learning_options


def with_pretrained_start(folder: RunFolder, assembly: Assembly, learning: Learning) -> Assembly:
    """All the replicas then start from one pretrained machine. A resumed run reads it back."""
    config, dataset = assembly.config, assembly.dataset
    if not folder.pretrained_file.exists():
        machine_key, key = jax.random.split(jax.random.key(config.seed))
        machine = build("architecture", config.architecture, machine_key, dataset)
        options = learning_options(learning) | {"weights": dataset.row_weights}
        options["match_biases"] = learning.start == "matched"
        with phase("pretraining") as bar:
            if steps := learning.steps:
                options["callback"] = lambda progress: bar.update(progress.step / steps)
            bmjax.save(
                folder.pretrained_file, bmjax.pretrain(key, machine, dataset.train, **options)
            )
    return replace(assembly, init_model=bmjax.load(folder.pretrained_file).without_metadata())
