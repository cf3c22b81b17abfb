"""Build the native kernels: one source, once for each instruction set."""

import os
import platform
from importlib.util import find_spec
from pathlib import Path

from setuptools import Extension, setup

FOLDER = Path("bmjax/kernels/native")
AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mpopcnt"]
X86 = {"avx2": AVX2, "avx512": [*AVX2, "-mavx512bw", "-mavx512vl", "-mavx512dq"]}
SETS = {"portable": []} | (X86 if platform.machine() == "x86_64" else {})
# Python's own flags would add debugging symbols, and make integers wrap, which slows indexing.
# Nothing reads errno or the floating-point flags.
FLAGS = ["-std=c++17", "-O3", "-g0", "-fvisibility=hidden", "-pthread", "-ffp-contract=fast"]
FLAGS += ["-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
SANITIZED = os.environ.get("BMJAX_SANITIZE", "").split()  # builds; see the Makefile
SANITIZERS = ["-O1", "-g1", "-D_GLIBCXX_ASSERTIONS", "-fno-sanitize-recover=all"]
SANITIZERS += ["-fsanitize=address,undefined,float-cast-overflow"]
if SANITIZED:
    FLAGS += ["-O0", "-Wall", "-Wextra", "-Werror"]
    SETS = {name: flags + SANITIZERS * (name in SANITIZED) for name, flags in SETS.items()}
HEADERS = Path(find_spec("jaxlib").origin).with_name("include")

setup(
    ext_modules=[
        Extension(
            f"bmjax.kernels.native._{name}",
            [str(FOLDER / "kernel.cc")],
            depends=sorted(map(str, FOLDER.glob("*.h"))),
            extra_compile_args=[*FLAGS, *flags, "-isystem", str(HEADERS)],
            extra_link_args=[*FLAGS, *flags],
            optional=not SANITIZED,  # with no compiler, the install goes on
            py_limited_api=True,  # they use nothing of Python's
        )
        for name, flags in SETS.items()
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
