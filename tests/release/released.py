"""What a user can see of the installed bmjax: its names, arguments, flags and config keys."""

import dataclasses
import inspect
import io
import re
import typing
from contextlib import redirect_stdout, suppress
from importlib.metadata import entry_points
from itertools import zip_longest
from pkgutil import resolve_name

import pandas as pd
from omegaconf import OmegaConf

UNDOCUMENTED = {"Group.widths", "Dataset.splits", "Dataset.with_validation"}


def command(*arguments):
    """Run `bmjax` in this process, and give what it printed. It must succeed."""
    (script,) = set(entry_points(group="console_scripts", name="bmjax"))
    with redirect_stdout(io.StringIO()) as out:
        try:
            status = script.load()(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
    assert not status, arguments
    return out.getvalue()


def commands():
    return re.findall(r"^    (\w+)", command("--help"), re.M)


def flags(name):
    """With the choices that they offer, as in `--method exact`."""
    text = command(name, "--help")
    choices = re.findall(r"(--[\w-]+)\s+\{(.*?)\}", text)
    spelled = re.findall(r"(?<![\w-])--?[a-z][\w-]*", text)
    return sorted({*spelled, *(f"{f} {one}" for f, own in choices for one in own.split(","))})


def config_lines():
    """Overrides that choose every option of every group, in few lines as each takes time."""
    groups = re.findall(r"^(\w+): (\w+(?:, \w+)+)$", command("train", "--help"), re.M)
    choices = {group: [f"{group}={one}" for one in own.split(", ")] for group, own in groups}
    alone = [*choices.pop("experiment"), "+shared@mine=learning hydra/launcher=slurm"]
    return [" ".join(filter(None, line)) for line in zip_longest(*choices.values())] + alone


def config(line):
    def flat(values, prefix):
        for key, value in values.items():
            if isinstance(value, dict) and value and key != "axes":  # a search's are its tuning
                yield from flat(value, f"{prefix}{key}.")
            else:
                yield f"{prefix}{key}", value

    text = command("train", *line.split(), "--cfg", "job")
    return dict(flat(OmegaConf.to_container(OmegaConf.create(text)), ""))


def find(path):
    """`f()` stands for the class that `f` returns, and `Class:field` for that of a field."""
    if path.endswith("()"):
        return typing.get_type_hints(find(path[:-2]))["return"]
    if member := re.fullmatch(r"(.*\(\))\.(\w+)", path):
        return getattr(find(member[1]), member[2])
    owner, _, field = path.partition(":")
    return typing.get_type_hints(find(owner))[field] if field else resolve_name(path)


def arguments(function):
    """For each name, its `position` and its `default` if it has them."""
    found = {}
    for position, (name, own) in enumerate(inspect.signature(function).parameters.items()):
        name = {own.VAR_POSITIONAL: "*", own.VAR_KEYWORD: "**"}.get(own.kind, name)
        found[name] = {"position": position} if own.kind == own.POSITIONAL_OR_KEYWORD else {}
        if own.default is not own.empty:
            found[name]["default"] = "an object" if " at 0x" in (t := repr(own.default)) else t
    return found


def attributes(kind):
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return {*(field.name for field in fields), *dir(kind)}


def described(path):
    """The arguments of a function or a class, and the attributes of a class or a result."""
    found = find(path)
    entries = {} if path.endswith("()") or ":" in path else {f"arguments {path}": arguments(found)}
    if inspect.isclass(found):
        own = {*vars(found), *getattr(found, "__annotations__", ())}
        names = sorted(
            n for n in own if n[0] != "_" and f"{found.__name__}.{n}" not in UNDOCUMENTED
        )
        entries[f"attributes {path}"] = names
        for name in names:
            if inspect.isfunction(method := vars(found).get(name)):
                entries[f"arguments {path}.{name}"] = arguments(method)
        return entries | (described(f"{path}:params") if path == "bmjax.Machine" else {})
    with suppress(KeyError):
        result = find(f"{path}()")
        if result.__module__.startswith("bmjax.") and not _is_named(result):
            entries |= described(f"{path}()")
    return entries


def _is_named(kind):
    return kind.__name__ in ("Machine", "Estimator", "Dataset", "Problem")


def totals(path):
    """A figure's numbers in brief: the sum of the sizes in each column."""
    return pd.read_csv(path).select_dtypes("number").abs().sum().to_dict()
