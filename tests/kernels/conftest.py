import os
from pathlib import Path

import pytest

from bmjax.kernels.native import library

if builds := os.environ.get("BMJAX_BUILDS"):  # see `make sanitize`
    library.FOLDER = Path(builds).absolute()
    assert library.usable()


@pytest.fixture(params=["jax", *library.usable()])
def back_end(request, monkeypatch):
    monkeypatch.setenv("BMJAX_KERNEL", request.param)
    return request.param


@pytest.fixture(params=library.usable())
def native(request, monkeypatch):
    monkeypatch.setenv("BMJAX_KERNEL", request.param)
    return request.param
