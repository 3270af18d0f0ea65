"""Keeps XLA's scratch memory in the process from one step to the next."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.


def keep_freed_memory() -> None:
    """Call before any thread starts.

    On a CPU, XLA allocates one large buffer for each step. glibc would hand it back to the kernel every time, and
    faulting its pages in again can take longer than the step's arithmetic.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_TRIM_THRESHOLD, -1), (_MMAP_MAX, 0), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)
