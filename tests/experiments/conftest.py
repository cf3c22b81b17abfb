import contextlib
import sys
from dataclasses import dataclass

import pytest
from absl.logging import get_absl_handler

from bmjax.experiments.cli import main

# Optax loads absl, whose handler closes its stream when a launcher configures logging. Under pytest
# that stream would be the one that captures the tests' output.
get_absl_handler().python_handler.stream = sys.__stderr__


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def assert_refused(self, cause):
        assert self.status != 0
        assert len(self.err.splitlines()) == 1, self.err
        assert cause in self.err


@pytest.fixture
def command(tmp_path, capsys):
    """Runs `bmjax` in this process, in an empty folder."""

    def run(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    with contextlib.chdir(tmp_path):
        yield run
