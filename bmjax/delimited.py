"""Delimited text as people save it, read into cells of text and written back in the same form."""

import csv
import gzip
import io
import zlib
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer

from bmjax.atomic import PathLike, replacing

MOST_BYTES = 2**28
SNIFFED_CHARACTERS = 20_000


@dataclass(frozen=True)
class Sheet:
    """Every line of a file, titles and blank ones too, and the form it was saved in."""

    records: list[list[str]]
    delimiter: str = ","
    encoding: str = "utf_8"
    newline: str = "\n"


def is_gzip(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".gz"


def read_bytes(path: PathLike) -> bytes:
    try:
        with gzip.open(path) if is_gzip(path) else open(path, "rb") as file:
            raw = file.read(MOST_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is damaged or is not gzip: {error}") from error
    if len(raw) > MOST_BYTES:
        raise ValueError(f"{path} holds more than the limit of {MOST_BYTES >> 20} MiB")
    return raw


def write_bytes(path: PathLike, raw: bytes) -> None:
    with replacing(path) as file:
        file.write(gzip.compress(raw, compresslevel=6, mtime=0) if is_gzip(path) else raw)


def read_text(path: PathLike) -> tuple[str, str]:
    """A file's text and its encoding."""
    decoded = charset_normalizer.from_bytes(
        read_bytes(path), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if decoded is None or "\0" in str(decoded):
        raise ValueError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252: save it as CSV")
    marked = decoded.bom and decoded.encoding == "utf_8"
    return str(decoded), "utf_8_sig" if marked else decoded.encoding


def read(path: PathLike) -> Sheet:
    text, encoding = read_text(path)
    import clevercsv  # slow to import

    sample = text[:SNIFFED_CHARACTERS] + "".join(text[SNIFFED_CHARACTERS:].partition("\n")[:2])
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=list(",;\t| ")) if text.strip() else None
    delimiter = (dialect and dialect.delimiter) or ","
    lines = io.StringIO(text, newline="")
    try:
        records = list(
            csv.reader(
                map(str.strip, lines) if delimiter == " " else lines,
                delimiter=delimiter,
                skipinitialspace=delimiter == " ",
            )
        )
    except csv.Error as error:
        raise ValueError(f"{path} cannot be read as a table: {error}") from error
    return Sheet(records, delimiter, encoding, "\r\n" if "\r\n" in sample else "\n")


def write(path: PathLike, sheet: Sheet) -> None:
    text = io.StringIO()
    csv.writer(text, delimiter=sheet.delimiter, lineterminator=sheet.newline).writerows(
        sheet.records
    )
    write_bytes(path, text.getvalue().encode(sheet.encoding))
