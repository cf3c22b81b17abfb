"""Choosing settings on the validation split, by short trials before the run itself."""

import math
from itertools import product
from typing import Any

from omegaconf import OmegaConf
from tqdm import tqdm

from bmjax.learning.fitting import STEPS_BETWEEN_INTERRUPTS

from ..config import Config, Search, validated
from ..folders import records
from ..folders.run_folder import RunFolder, read_json, write_json
from ..messages import note
from ..reports import likelihoods
from .assembly import assemble, replica
from .scoring import Scorer

Choice = dict[str, Any]


def chosen(folder: RunFolder, config: Config) -> Config:
    """Start from the middle of every axis, and move along each in turn while the score rises.

    Trials are recorded as they end, so that a resumed run does not repeat them.
    """
    search = config.search
    assert search is not None
    begun = folder.search_file.exists()
    trials = read_json(folder.search_file, records.Search)["trials"] if begun else []
    visited: list[Choice] = []

    def score(choice: Choice) -> float:
        if choice not in visited and len(visited) >= search.trials:
            return -math.inf
        if choice not in visited:
            visited.append(choice)
        if not any(trial["choice"] == choice for trial in trials):
            trials.append({"choice": choice} | _trial(config, search, choice))
            write_json(folder.search_file, {"trials": trials})
        value = next(t["valid_log_likelihood"] for t in trials if t["choice"] == choice)
        return -math.inf if value is None or math.isnan(value) else value

    axes = list(search.axes.values())
    places, before = [len(axis) // 2 for axis in axes], None

    def choice_at(places: list[int]) -> Choice:
        return {
            k: v for axis, place in zip(axes, places, strict=True) for k, v in axis[place].items()
        }

    while places != before:
        before = places
        for number, direction in product(range(len(axes)), (1, -1)):
            while 0 <= (place := places[number] + direction) < len(axes[number]):
                moved = [*places[:number], place, *places[number + 1 :]]
                if score(choice_at(places)) >= score(choice_at(moved)):
                    break
                places = moved
    best = choice_at(places)
    final = _applied(config, search, best, 1.0)
    best = best | {"learning.steps": final.learning.steps}
    write_json(folder.search_file, {"trials": trials, "chosen": best})
    note(f"chosen on validation data: {_spelled(best)}")
    return final


def _trial(config: Config, search: Search, choice: Choice) -> dict[str, Any]:
    assembly = assemble(_applied(config, search, choice | {"replicas": 1}, search.share))
    steps, states = assembly.config.learning.steps, assembly.first_state()
    with tqdm(total=steps, desc="trial", unit="step", leave=False) as bar:
        for start in range(0, steps + 1, STEPS_BETWEEN_INTERRUPTS):
            states = assembly.advance(states, min(steps, start + STEPS_BETWEEN_INTERRUPTS))
            bar.update(int(states.step[0]) - bar.n)
        found = Scorer(assembly).validated(replica(states, 0))
    note(f"validation log-likelihood {found.log_likelihood:.3f} with {_spelled(choice)}")
    return {"steps": steps, "valid_log_likelihood": found.log_likelihood} | likelihoods.fields(
        found
    )


def _applied(config: Config, search: Search, choice: Choice, share: float) -> Config:
    """The configuration with `choice` made, and no more steps than `share` of the work allows."""
    values = OmegaConf.create(config.model_dump(mode="json"))
    for key, value in choice.items():
        OmegaConf.update(values, key, value, merge=False)
    changed = validated(OmegaConf.to_container(values))
    layout = assemble(changed).layout
    weights = sum(layout.sizes[first] * layout.sizes[second] for first, second in layout.links)
    steps = min(changed.learning.steps, share * search.work / (weights + 300 * layout.state_size))
    learning = changed.learning.model_copy(update={"steps": math.ceil(steps)})
    return changed.model_copy(update={"learning": learning})


def _spelled(choice: Choice) -> str:
    """As overrides, with a component shortened to its function's name."""
    named = {k: v.get("_target_", v) for k, v in choice.items() if isinstance(v, dict)}
    short = choice | {key: str(name).rpartition(".")[2] for key, name in named.items()}
    return " ".join(f"{key}={value}" for key, value in short.items())
