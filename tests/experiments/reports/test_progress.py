import time
from types import SimpleNamespace

import jax

from bmjax.experiments.reports import progress


def test_a_phase_that_reports_nothing_still_writes_whole_lines(monkeypatch, capsys):
    monkeypatch.setenv("BMJAX_PROGRESS_SECONDS", "0.01")
    written = ""
    with progress.phase("outer"), progress.phase("reading"):
        while written.count("reading") < 2:
            time.sleep(0.01)
            written += capsys.readouterr().err
    assert "bmjax: reading: 00:0" in written
    assert "\r" not in written


def test_the_time_left_counts_no_compiling(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    with progress.phase("learning") as shown:
        shown.update(0.0)
        jax.monitoring.record_event_duration_secs("/jax/core/compile/backend_compile_duration", 99)
        for clock.now, share in ((100, 0.1), (101, 0.2)):
            shown.update(share)
        assert "about 00:08 left" in shown.line()


def test_a_bare_command_lists_the_commands(command):
    done = command()
    assert (done.status, "train" in done.out, "solve" in done.out) == (0, True, True)
