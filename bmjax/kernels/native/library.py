"""Finding the compiled kernels that suit this processor."""

import ctypes
from functools import cache
from pathlib import Path

import jax

FOLDER = Path(__file__).parent
# A processor that has one of these has all those before it.
INSTRUCTION_SETS = ("portable", "avx2", "avx512")


@cache
def load(name: str) -> ctypes.CDLL | None:
    """Load the build for one instruction set, if it exists, and register its kernels with XLA."""
    if not (path := FOLDER / f"_{name}.abi3.so").exists():
        return None
    library = ctypes.CDLL(str(path))
    library.bmjax_run.restype = ctypes.c_char_p
    library.bmjax_run.argtypes = (ctypes.c_void_p, ctypes.c_int64) * 2 + (ctypes.c_void_p,)
    for handler in ("bmjax_chains", "bmjax_batch", "bmjax_sparse_product", "bmjax_pair_counts"):
        jax.ffi.register_ffi_target(f"{handler}_{name}", jax.ffi.pycapsule(library[handler]))
    return library


@cache
def usable() -> tuple[str, ...]:
    """The builds that exist and that this processor can run, the fastest last."""
    if (portable := load("portable")) is None:
        return ()
    return tuple(name for name in INSTRUCTION_SETS[: 1 + portable.bmjax_level()] if load(name))


@cache
def cores() -> int:
    """The number of cores that this process may use, within a container's quota."""
    import joblib

    return joblib.cpu_count()
