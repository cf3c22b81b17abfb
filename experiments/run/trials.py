"""Choosing settings on the validation split, by short trials before the run itself."""

import math
from typing import Any

from omegaconf import OmegaConf

import bmjax
from bmjax.learning import replicas

from ..config import Config, Search, parse_config
from ..folders import schemas
from ..folders.run_folder import RunFolder, read_json, write_json
from ..messages import note
from ..reports import likelihood_lines
from ..reports.progress import phase
from .assembly import assemble
from .callbacks import show_steps

Choice = dict[str, Any]
WORK_PER_UNIT = 300  # In a learning step, a unit costs as much as this many weights.


def choose_settings(folder: RunFolder, config: Config) -> Config:
    """The config with the best choice. A resumed run does not repeat the recorded trials."""
    search = config.search
    assert search is not None
    is_resumed = folder.search_file.exists()
    trials = read_json(folder.search_file, schemas.Search)["trials"] if is_resumed else []

    def score(choice: Choice) -> float:
        if not any(trial["choice"] == choice for trial in trials):
            trials.append({"choice": choice} | _run_trial(config, search, choice))
            write_json(folder.search_file, {"trials": trials})
        value = next(trial["valid_log_likelihood"] for trial in trials if trial["choice"] == choice)
        return math.nan if value is None else value

    best = bmjax.search(search.axes.values(), score, trials=search.trials)
    final = _apply_choice(config, search, best, 1.0)
    best = best | {"learning.steps": final.learning.steps}
    write_json(folder.search_file, {"trials": trials, "chosen": best})
    note(f"chosen on validation data: {_describe_choice(best)}")
    return final


def _run_trial(config: Config, search: Search, choice: Choice) -> dict[str, Any]:
    """Learn one machine with `choice`, and return the trial's record for `search.json`."""
    trial_config = _apply_choice(config, search, choice | {"replicas": 1}, search.share)
    assembly = assemble(trial_config, trial=True)
    trainer = assembly.trainer
    with phase("a trial of settings") as bar:
        end = trainer.run(replicas.with_penalties(trainer, assembly.start()), [show_steps(bar)])
        evaluation = trainer.score_validation(end.state.replica(0))
    score = evaluation.log_likelihood
    note(f"validation log-likelihood {score:.3f} with {_describe_choice(choice)}")
    record = {"steps": trainer.steps, "valid_log_likelihood": score}
    return record | likelihood_lines.fields(evaluation)


def _apply_choice(config: Config, search: Search, choice: Choice, share: float) -> Config:
    """The configuration with `choice` made, and no more steps than `share` of the work allows."""
    values = OmegaConf.create(config.model_dump(mode="json"))
    for key, value in choice.items():
        OmegaConf.update(values, key, value, merge=False)
    changed = parse_config(OmegaConf.to_container(values))
    assembly = assemble(changed)
    layout = assembly.layout
    weights = sum(layout.sizes[first] * layout.sizes[second] for first, second in layout.links)
    work_per_step = weights + WORK_PER_UNIT * layout.state_size
    steps = min(assembly.trainer.steps, share * search.work / work_per_step)
    learning = changed.learning.model_copy(update={"steps": math.ceil(steps)})
    return changed.model_copy(update={"learning": learning})


def _describe_choice(choice: Choice) -> str:
    """`choice` as overrides, with each component shortened to its function's name."""
    words = []
    for key, value in choice.items():
        if isinstance(value, dict):
            value = str(value.get("_target_", value)).rpartition(".")[2]
        words.append(f"{key}={value}")
    return " ".join(words)
