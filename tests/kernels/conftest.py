import os
from pathlib import Path

import pytest

from bmjax.kernels.native import library

if builds := os.environ.get("BMJAX_BUILDS"):  # see `make sanitize`
    library.FOLDER = Path(builds).absolute()
    assert library.usable()


# test_native.py shows that the narrower builds draw what the widest does.
NARROWER = [pytest.param(own, marks=pytest.mark.slow) for own in library.usable()[:-1]]


@pytest.fixture(params=["jax", *NARROWER, *library.usable()[-1:]])
def back_end(request, monkeypatch):
    monkeypatch.setenv("BMJAX_KERNEL", request.param)
    return request.param


@pytest.fixture(params=library.usable())
def native(request, monkeypatch):
    monkeypatch.setenv("BMJAX_KERNEL", request.param)
    return request.param
