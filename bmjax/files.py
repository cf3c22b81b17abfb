"""The bytes and the text of users' files, gzipped or not."""

import gzip
import zlib
from pathlib import Path

import charset_normalizer

from bmjax.atomic import PathLike, replacing

MOST_BYTES = 2**28
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def suffix(path: PathLike) -> str:
    return Path(str(path).lower().removesuffix(".gz")).suffix


def _is_gzip(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".gz"


def read_bytes(path: PathLike) -> bytes:
    try:
        with gzip.open(path) if _is_gzip(path) else open(path, "rb") as file:
            raw = file.read(MOST_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is damaged or is not gzip: {error}") from error
    if len(raw) > MOST_BYTES:
        raise ValueError(f"{path} holds more than the limit of {MOST_BYTES >> 20} MiB")
    return raw


def write_bytes(path: PathLike, raw: bytes) -> None:
    with replacing(path) as file:
        file.write(gzip.compress(raw, compresslevel=6, mtime=0) if _is_gzip(path) else raw)


def decoded(path: PathLike, raw: bytes, encoding: str | None = None) -> tuple[str, str]:
    """The text of a file's bytes, and their encoding."""
    found = charset_normalizer.from_bytes(
        raw, cp_isolation=[encoding] if encoding else ENCODINGS, threshold=100.0
    ).best()
    if found is None or "\0" in str(found):
        raise ValueError(f"{path} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}")
    return str(found), "utf_8_sig" if found.bom and found.encoding == "utf_8" else found.encoding
