"""Passing overrides to Hydra as typed. It would refuse `;` or `âge`, and respell `1.10`."""

import copy
import os
import re
from functools import cache
from pathlib import Path
from typing import Any, cast

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import GrammarParseError, MissingMandatoryValue

import bmjax

from ..config import escape_interpolations, parse_config, unescape_interpolations
from ..folders.run_folder import RunFolder
from ..messages import note

DATA_KEYS = (
    "dataset.train",
    "dataset.valid",
    "dataset.test",
    "dataset.structure",
    "architecture.mask",
    "architecture.edges",
    "init",
)
FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir")
# These hold words of a table, whatever the words look like.
WORD_KEYS = (
    "dataset.separator",
    "dataset.decimal",
    "dataset.encoding",
    "dataset.sheet",
    "dataset.weights",
    "dataset.alphabet",
    "dataset.reference",
    "dataset.array",
)
LIST_KEYS = ("dataset.inputs", "dataset.missing")
FINE_TUNING_RATE_FACTOR = 0.1  # The usual rate would undo much of a trained machine.
TYPES_KEY = "dataset.types"
# A token is a whole quoted string, an escaped character, or any other single character.
TOKEN = re.compile(r"""(?<![^\s,:\[{(])(['"])(?:\\.|.)*?\1(?=\s*(?:[,:\]})]|$))|\\.|.""", re.S)


def quote_override(argument: str, sweeping: bool) -> str:
    """Quote what Hydra would refuse or change, and read a W&B agent's `None`."""
    name, _, value = argument.partition("=")
    key = name.lstrip("+")
    if not value or not re.fullmatch(r"\w[\w.]*", key):
        return argument
    if value in ("None", "null"):
        return f"{name}=null"
    if name in DATA_KEYS + FOLDER_KEYS and value[0] not in "'\"":
        is_path_list = sweeping and key in DATA_KEYS and not Path(value).expanduser().exists()
        paths = map(os.path.expanduser, value.split(",") if is_path_list else [value])
        return f"{name}=" + ",".join(map(quote, paths))
    parsed = _parse(value)
    if parsed and key not in (*WORD_KEYS, *LIST_KEYS, TYPES_KEY):
        return argument
    choices = _split_at_commas(value)
    if not all(choices) or (not sweeping and (key in WORD_KEYS or not parsed)):
        choices = [value]
    return f"{name}=" + ",".join(_quote_choice(key, choice, sweeping) for choice in choices)


def resolve_config(config: DictConfig, overrides: list[str]) -> dict[str, Any]:
    """The config as plain values, with absolute paths.

    An axis of the search is dropped if the user has set one of its keys.
    """
    config = _keep_existing_names(config)
    try:
        values = cast(dict, OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    except MissingMandatoryValue as error:
        raise ValueError(f"config key '{error.full_key}' needs a value") from error
    parse_config(values)
    set_keys = {override.partition("=")[0].lstrip("+") for override in overrides}
    if values.get("init"):
        _start_from_a_model(values, set_keys)
        set_keys |= {f"architecture.{key}" for key in values["architecture"]}
    for group, name in (key.split(".") for key in DATA_KEYS if "." in key):
        section = values.get(group) or {}
        if str(section.get("_target_")).startswith("bmjax.") and section.get(name) is not None:
            section[name] = str(Path(str(section[name])).expanduser().absolute())
    if isinstance(types := values["dataset"].get("types"), str) and types[:1] + types[-1:] == "{}":
        values["dataset"]["types"] = parse_mapping(types)
    for name, axis in list((values["search"] or {"axes": {}})["axes"].items()):
        keys = set().union(*axis)
        if any(f"{set_key}.".startswith(f"{key}.") for set_key in set_keys for key in keys):
            del values["search"]["axes"][name]
            note(f"your settings stand, so there is no search over {', '.join(sorted(keys))}")
    return values


def task_overrides(hydra_settings: Any) -> list[str]:
    """A job's overrides as they were given, with each `${...}` unresolved."""
    return cast(list, OmegaConf.to_container(hydra_settings.overrides.task))


def _keep_existing_names(config: DictConfig) -> DictConfig:
    """A copy in which `${...}` is plain text if it is in the name of a real file or column."""
    config, raw = copy.deepcopy(config), cast(dict, OmegaConf.to_container(config))

    def raw_value(key: str) -> Any:
        group, _, name = key.rpartition(".")
        section = raw.get(group) if group else raw
        return section.get(name) if isinstance(section, dict) else None

    for key in (*DATA_KEYS, "dataset.weights"):
        if "${" in str(path := raw_value(key)) and os.path.exists(os.path.expanduser(str(path))):
            OmegaConf.update(config, key, escape_interpolations(path))
    if isinstance(types := raw_value(TYPES_KEY), str) and types.startswith("{"):
        OmegaConf.update(config, TYPES_KEY, escape_interpolations(unescape_interpolations(types)))
    for key in ("dataset.inputs", "dataset.weights"):
        value = raw_value(key)
        columns = _column_names(config.dataset) if "${" in str(value) else []
        if isinstance(value, list) and columns:
            names = [escape_interpolations(name) if name in columns else name for name in value]
            OmegaConf.update(config, key, names)
        elif value in columns:
            OmegaConf.update(config, key, escape_interpolations(value))
    return config


def _column_names(dataset: DictConfig) -> list[str]:
    # These import JAX, which is slow.
    from bmjax.families.formats import is_alignment
    from bmjax.tables.formats import reading
    from bmjax.tables.formats.reading import Options

    path = Path(str(dataset.get("train"))).expanduser()
    if not path.is_file() or is_alignment(path):
        return []
    keys = "separator", "encoding", "decimal", "sheet"
    words: dict[str, Any] = {key: str(dataset[key]) for key in keys if dataset.get(key)}
    return reading.read(path, Options(header=dataset.get("header"), **words), limited=False).labels


def _start_from_a_model(values: dict[str, Any], set_keys: set[str]) -> None:
    """Make `init` the path of a model. One from a run brings that run's dataset, by default."""
    path = Path(values["init"]).expanduser().absolute()
    model = path / "model.npz" if path.is_dir() else path
    if not model.is_file():
        has_replicas, replica = (path / "replicas").is_dir(), path / "replicas" / "000"
        advice = f": choose a replica, such as {replica}" if has_replicas else ""
        raise ValueError(f"init: there is no model at {model}{advice}")
    groups = {key.partition(".")[0] for key in set_keys}
    if "architecture" in groups:
        raise ValueError("init gives the machine, so architecture cannot be set beside it")
    values["init"] = str(model)
    run = RunFolder(model.parents[2] if model.parent.parent.name == "replicas" else model.parent)
    if "init" not in groups:  # It comes from a stored config, which is repeated as it stands.
        return
    if not set_keys & {"dataset", "experiment"}:
        refined = {key.split(".")[1] for key in set_keys if key.startswith("dataset.")}
        if run.config_file.is_file():
            changes = {key: values["dataset"][key] for key in refined}
            values["dataset"] = run.config().dataset | changes
        elif bmjax.load(model).encoding:
            raise ValueError("init was learned from a table: give dataset=file dataset.train=TABLE")
    if "learning.rate" not in set_keys:
        values["learning"]["rate"] *= FINE_TUNING_RATE_FACTOR


def allow_dataset_keys(arguments: list[str]) -> list[str]:
    """With `init` and no dataset, the dataset comes from the model's run.

    Hydra does not know that dataset's keys, so they get its `++` prefix.
    """
    keys = {argument.partition("=")[0] for argument in arguments}
    if "init" not in keys or keys & {"dataset", "experiment"}:
        return arguments
    return [f"++{text}" if text.startswith("dataset.") else text for text in arguments]


def parse_mapping(text: str) -> dict[str, str]:
    """Read `{âge:number}`, which passes through Hydra as text: its keys cannot be quoted."""
    pairs = (pair.rpartition(":") for pair in _split_at_commas(text.strip()[1:-1]) if pair)
    return {_unquote(name.strip()): _unquote(kind.strip()) for name, _, kind in pairs}


def _quote_choice(key: str, text: str, sweeping: bool) -> str:
    """One value of an override, or of a sweep's list of values, quoted where it must be."""
    parsed, brackets = _parse(text), text[0] + text[-1]
    if parsed and (sweeping if parsed.is_sweep_override() else parsed.value() is None):
        return text
    if brackets == "[]" and key not in WORD_KEYS:
        items = _split_at_commas(text[1:-1]) if text[1:-1].strip() else []
        return f"[{','.join(map(_quote_if_needed, items))}]"
    if brackets == "{}" and key not in WORD_KEYS:
        needs_quotes = key == TYPES_KEY and not _parses_as(parsed, parse_mapping(text))
        return quote(text) if needs_quotes else text
    return _quote_if_needed(text)


def _parses_as(parsed: Override | None, types: dict[str, str]) -> bool:
    value: Any = parsed and parsed.value()
    return isinstance(value, dict) and list(map(str, value)) == list(types)


def _quote_if_needed(text: str) -> str:
    return quote(text) if _text_as_parsed(text) is None or _is_broken_interpolation(text) else text


def _is_broken_interpolation(text: str) -> bool:
    try:
        OmegaConf.create([text])
    except GrammarParseError:
        return True
    return False


def _unquote(text: str) -> str:
    return text if (parsed := _text_as_parsed(text)) is None else parsed


def _text_as_parsed(text: str) -> str | None:
    """What Hydra reads, if that is a string, or a number that it spells as it was typed."""
    parsed = _parse(text) if text.strip() else None
    value = parsed.value() if parsed and not parsed.is_sweep_override() else None
    if isinstance(value, str) or (type(value) in (int, float) and str(value) == text):
        return str(value)
    return None


def _split_at_commas(text: str) -> list[str]:
    """Split at the commas that are not escaped, in quotes or in brackets."""
    pieces, depth = [""], 0
    for token in (match[0] for match in TOKEN.finditer(text)):
        depth = max(0, depth + (token in ("(", "[", "{")) - (token in (")", "]", "}")))
        if token == "," and not depth:
            pieces.append("")
        else:
            pieces[-1] += token
    return [piece if piece.endswith("\\ ") else piece.strip() for piece in pieces]


@cache
def _parse(value: str) -> Override | None:
    try:
        return OverridesParser.create().parse_overrides([f"key={value}"])[0]
    except HydraException:
        return None


def quote(text: str) -> str:
    text = escape_interpolations(text) if _is_broken_interpolation(text) else text
    return QuotedString(text, Quote.single).with_quotes()


def hydra_cause(error: Exception) -> str:
    text = str(error) or str(error.__cause__)
    if unknown := re.match(r"Could not override '([^']*)'", text):
        return f"unknown config key '{unknown[1]}'"
    if isinstance(error, OverrideParseException):
        return f"cannot read {error.override!r}: write KEY=VALUE, with unusual values in quotes"
    if text.startswith("Ambiguous value"):
        return f"{text.splitlines()[0]}: add -m to sweep, or write a list in [brackets]"
    return text.partition("Config search path")[0]
