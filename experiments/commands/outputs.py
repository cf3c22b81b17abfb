"""The files that a command will write, checked before any work."""

import os
import stat
import tempfile
import zipfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from bmjax.families import potts
from bmjax.io import files

NPZ_MODEL, PARAMETER_LINES = "a saved model", "a model's parameter lines"
WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


class Output(NamedTuple):
    """A file to write.

    Attributes:
        path: None if the user did not ask for this file.
        suffixes: Those of the formats that can be written there.
        model_format: If it is a model, its format. It may then replace an older one.
        is_named: Whether the user gave this path, rather than one that it is derived from.
        source: The input that it may replace, with --overwrite.
    """

    path: str | None
    suffixes: Collection[str]
    model_format: str | None = None
    is_named: bool = True
    source: str | None = None


def check(outputs: Iterable[Output], inputs: Iterable[str | None], overwrite: bool) -> None:
    """Refuse what cannot be written, or would replace a file that the user may not mean to lose."""
    paths_in_use = list(filter(None, inputs))
    for output in outputs:
        if (path := output.path) is None:
            continue
        _check_writable(path)
        for other in paths_in_use:
            if _is_same_file(path, other) and not (overwrite and other == output.source):
                cure = "give --overwrite, or choose" if other == output.source else "choose"
                raise ValueError(f"writing {path} would overwrite {other}: {cure} another name")
        model_format = _model_format(path)
        # A model may take over the name of one in the other format, as both open under any name.
        if not (model_format and output.model_format):
            files.check_suffix(path, output.suffixes)
        if not overwrite and (reason := _reason_to_keep(path, output, model_format)):
            raise ValueError(f"{path} {reason}: give --overwrite, or choose another name")
        paths_in_use.append(path)


def numbered_paths(output: str, count: int) -> list[str]:
    """filled-1.csv, filled-2.csv and so on, for filled.csv."""
    path = Path(output)
    suffix = "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :])
    stem = path.name.removesuffix(suffix)
    return [str(path.parent / f"{stem}-{k}{suffix}") for k in range(1, count + 1)]


def _check_writable(path: str) -> None:
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise ValueError(f"cannot write {path}: its folder does not exist")
    if target.is_dir() or path.endswith(os.sep):
        raise ValueError(f"cannot write {path}: it is a folder")
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(f"cannot write {path}: it exists and is not an ordinary file")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise ValueError(f"cannot write {path} in its folder: {error.strerror}") from error


def _is_same_file(path: str, other: str) -> bool:
    if os.path.exists(path) and os.path.exists(other):
        return os.path.samefile(path, other)
    return os.path.realpath(path) == os.path.realpath(other)


def _model_format(path: str) -> str | None:
    """The format of the model at `path`, if a readable one is there."""
    try:
        if not zipfile.is_zipfile(path):
            return PARAMETER_LINES if potts.is_potts(path) else None
        with zipfile.ZipFile(path) as archive:
            return NPZ_MODEL if "format_version.npy" in archive.namelist() else None
    except (OSError, ValueError, zipfile.BadZipFile):
        return None


def _reason_to_keep(path: str, output: Output, model_format: str | None) -> str | None:
    if not output.is_named and os.path.lexists(path):
        return "exists already"
    if model_format not in (None, output.model_format):
        return f"is {model_format}"
    # The superuser may write any file, so the mode is asked too.
    is_writable = os.access(path, os.W_OK) and os.stat(path).st_mode & WRITE_BITS
    return "is read-only" if os.path.exists(path) and not is_writable else None
