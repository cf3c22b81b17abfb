"""What the commands say: results on standard output, and all else on standard error."""

import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

from bmjax.io import atomic

CLEAR_LINE = "\r\033[K"
CTRL_C_STATUS, STDERR_DESCRIPTOR = 128 + signal.SIGINT, 2
_MUTED = ContextVar("muted", default=False)


class Interrupted(KeyboardInterrupt):
    """A signal ended a run, after its checkpoint was saved."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(signal_number, message)
        self.status, self.message = 128 + signal_number, message


def exit_at_once(*signal_details: object) -> NoReturn:
    """End the process on Ctrl-C, without raising and without Python's shutdown.

    An import or a destructor could swallow an exception. XLA compiles on a thread that goes on
    after one, and crashes if Python shuts down meanwhile.
    """
    try:
        atomic.remove_open_drafts()
        # The signal may have come in the middle of a write to sys.stderr, which is not reentrant.
        start = CLEAR_LINE if os.isatty(STDERR_DESCRIPTOR) else ""
        os.write(STDERR_DESCRIPTOR, f"{start}bmjax: interrupted\n".encode())
    finally:
        os._exit(CTRL_C_STATUS)


def say(*lines: str) -> None:
    clear_line()
    for line in lines:
        print(line, flush=True)


def note(text: str) -> None:
    if not _MUTED.get():
        clear_line()
        print(f"bmjax: {' '.join(text.split())}", file=sys.stderr, flush=True)


def clear_line() -> None:
    """On a terminal, a progress bar may stand where the next line goes."""
    if sys.stderr.isatty():
        print(end=CLEAR_LINE, file=sys.stderr, flush=True)


@contextmanager
def muted() -> Iterator[None]:
    """Hide notes and warnings, as when checking a job that will print them again when it runs."""
    token = _MUTED.set(True)
    try:
        yield
    finally:
        _MUTED.reset(token)


def warn(text: str) -> None:
    note(f"warning: {text}")


@contextmanager
def warnings_as_lines() -> Iterator[None]:
    """The library's warnings, each once and without its source line."""
    shown, show_other = set(), warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *details: Any) -> None:
        if category is not RuntimeWarning:
            show_other(message, category, *details)
        elif str(message) not in shown:
            shown.add(str(message))
            warn(str(message))

    with warnings.catch_warnings():
        warnings.showwarning = show  # type: ignore[assignment]
        yield


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


# Without this, the library's log would be written into the middle of a progress bar.
logging.getLogger("bmjax").addHandler(_Warnings())


def cause(error: BaseException) -> str:
    """The error as one line for the user."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
        return "out of memory: try fewer units, chains, rows or replicas"
    return str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"


def is_mistake(error: BaseException) -> bool:
    """Whether the user's input or computer caused this. Anything else keeps its traceback."""
    is_expected = isinstance(error, ValueError | OSError | MemoryError)
    return is_expected or "RESOURCE_EXHAUSTED" in str(error)
