"""Settings of the whole process that make JAX quicker. Commands apply them; libraries leave them alone."""

import ctypes
import os
import platform
import warnings
from pathlib import Path

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.


def keep_freed_memory() -> None:
    """Call before any thread starts.

    On a CPU, XLA allocates one large buffer for each step. glibc would hand it back to the kernel every time, and
    faulting its pages in again can take longer than the step's arithmetic.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_TRIM_THRESHOLD, -1), (_MMAP_MAX, 0), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def keep_compiled_code(cache: Path) -> None:
    """Call before JAX is imported. Later runs then skip compiling. JAX's own variables take precedence."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache / "compiled"))
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(1 << 30))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    # A cache that is read-only, full or damaged costs only the time to compile.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
