"""What the commands say on standard error."""

import logging
import sys

from tqdm import tqdm


class Interrupted(KeyboardInterrupt):
    """A signal ended a run, after its checkpoint was saved."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(signal_number, message)
        self.status, self.message = 128 + signal_number, message


def note(text: str) -> None:
    tqdm.write(f"bmjax: {' '.join(text.split())}", file=sys.stderr)


def warn(text: str) -> None:
    note(f"warning: {text}")


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


logging.getLogger("bmjax").addHandler(_Warnings())  # or the library would write into a progress bar


def cause(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
        return "out of memory: try fewer units, chains, rows or replicas"
    return str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"


def is_mistake(error: BaseException) -> bool:
    """Whether this comes of the user's input or machine. Anything else keeps its traceback."""
    known = isinstance(error, ValueError | OSError | MemoryError)
    return known or "RESOURCE_EXHAUSTED" in str(error)
