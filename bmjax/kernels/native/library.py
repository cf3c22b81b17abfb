"""Finding the compiled kernels that suit this processor."""

import ctypes
from functools import cache
from pathlib import Path

import jax

FOLDER = Path(__file__).parent
INSTRUCTION_SETS = ("portable", "avx2", "avx512")  # a processor with one has those before it


@cache
def load(name: str) -> ctypes.CDLL | None:
    """The build for one instruction set, known to XLA as `bmjax_NAME`, if it was made."""
    if not (path := FOLDER / f"_{name}.abi3.so").exists():
        return None
    library = ctypes.CDLL(str(path))
    library.bmjax_run.restype = ctypes.c_char_p
    library.bmjax_run.argtypes = (ctypes.c_void_p, ctypes.c_int64) * 2 + (ctypes.c_void_p,)
    jax.ffi.register_ffi_target(f"bmjax_{name}", jax.ffi.pycapsule(library.bmjax_handler))
    return library


@cache
def usable() -> tuple[str, ...]:
    """The builds that exist and that this processor can run, the fastest last."""
    if (portable := load("portable")) is None:
        return ()
    return tuple(name for name in INSTRUCTION_SETS[: 1 + portable.bmjax_level()] if load(name))


@cache
def cores() -> int:
    """Those that this process may use, within a container's quota."""
    import joblib

    return joblib.cpu_count()
