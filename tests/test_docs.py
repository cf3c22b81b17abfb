"""A page's blocks run in order: Python in one namespace, and `console` lines as commands.

A block with a title is a file, which is written. `sh` blocks are too long to run here.
"""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from bmjax.experiments.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SLOW_PAGES = {"classifiers.md", "course.md", "examples.md", "hardware.md", "physics.md", "terms.md"}
BLOCK = re.compile(r'^```(python|console|yaml|csv)(?: title="(.*?)")?\n(.*?)^```', re.M | re.S)


@pytest.mark.default_compiler
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(p, id=p.name, marks=[pytest.mark.slow] * (p.name in SLOW_PAGES))
        for p in PAGES
        if BLOCK.search(p.read_text())
    ],
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, title, text in BLOCK.findall(page.read_text()):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        for line in re.findall(r"^\$ (.*)", text, re.M):
            if line.startswith("bmjax "):
                assert main(shlex.split(line)[1:]) == 0, line
            else:
                subprocess.run(line, shell=True, check=True)


@pytest.mark.slow
def test_the_retina_example_runs(monkeypatch):
    folder = Path(os.environ.get("BMJAX_DATA", ""), "neurons")
    if not (folder / "bint_fishmovie32_100.mat").exists():
        pytest.skip("BMJAX_DATA has no recording")
    monkeypatch.chdir(folder)
    blocks = re.findall(
        r"^```py(?:thon)?\n(.*?)^```", (ROOT / "docs/terms.md").read_text(), re.M | re.S
    )
    exec("\n".join(blocks[:2]), {})


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r'(?:\]\(|src=")(?!http)([^)#"]+)', page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
