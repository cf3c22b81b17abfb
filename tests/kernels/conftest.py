import pytest

from bmjax.kernels.native import library


@pytest.fixture(params=["jax", *library.usable()])
def back_end(request, monkeypatch):
    monkeypatch.setenv("BMJAX_KERNEL", request.param)
    return request.param


@pytest.fixture(params=library.usable())
def native(request, monkeypatch):
    monkeypatch.setenv("BMJAX_KERNEL", request.param)
    return request.param
