"""The bytes and the text of users' files, gzipped or not."""

import gzip
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from bmjax.io.atomic import PathLike, replacing

MAX_BYTES = 2**28  # A file is read whole, so this bounds the memory.
ENCODINGS = ["utf-8", "windows-1252"]  # They are tried in turn if there is no byte order mark.
BYTE_ORDER_MARK = "\ufeff"
GENERIC_SUFFIXES = ("", ".dat", ".data", ".out")


class Text(NamedTuple):
    """A file's text, and what it takes to write it back."""

    text: str
    encoding: str
    mark: str

    def encoded(self, changed: str) -> bytes:
        try:
            return (self.mark + changed).encode(self.encoding)
        except UnicodeEncodeError as error:
            raise ValueError(
                f"{error.object[error.start : error.end]!r} cannot be written in the file's"
                f" encoding, {self.encoding}: save it as UTF-8"
            ) from None


def suffix(path: PathLike) -> str:
    return Path(str(path).lower().removesuffix(".gz")).suffix


def check_suffix(path: PathLike, suffixes: Collection[str]) -> None:
    """Refuse to write under a name that promises another format than one of these."""
    ending = suffix(path)
    if ending not in (*suffixes, *GENERIC_SUFFIXES) and not ending[1:].isdecimal():
        raise ValueError(
            f"cannot write {path} as {ending}: end its name in {', '.join(filter(None, suffixes))}"
        )


def is_gzip(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".gz"


def read_bytes(path: PathLike, first: int = MAX_BYTES + 1) -> bytes:
    try:
        with gzip.open(path) if is_gzip(path) else open(path, "rb") as file:
            raw = file.read(first)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is damaged or is not gzip: {error}") from error
    if len(raw) > MAX_BYTES:
        raise ValueError(f"{path} holds more than the limit of {MAX_BYTES >> 20} MiB")
    return raw


def write_bytes(path: PathLike, raw: bytes) -> None:
    with replacing(path) as file:
        file.write(gzip.compress(raw, compresslevel=6, mtime=0) if is_gzip(path) else raw)


def decode_text(path: PathLike, raw: bytes, encoding: str | None = None) -> Text:
    """The text of `raw`, whose encoding is detected unless it is named. `path` is for errors."""
    from bs4 import UnicodeDammit  # slow to import

    codec = encoding or UnicodeDammit(raw, user_encodings=ENCODINGS).original_encoding or "utf-8"
    try:
        text = raw.decode(codec)
    except UnicodeError:
        text = "\0"  # It is refused below, as binary data is.
    if "\0" in text or not (encoding or codec.startswith(("utf", *ENCODINGS))):
        raise ValueError(f"{path} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}")
    mark = BYTE_ORDER_MARK if text.startswith(BYTE_ORDER_MARK) else ""
    return Text(text.removeprefix(mark), codec, mark)
