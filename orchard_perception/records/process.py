"""Settings of the whole process, made by our own programs and never on import."""

import ctypes
import platform
import signal

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_PR_SET_PDEATHSIG = 1


def keep_freed_memory() -> None:
    """Reuse large buffers. glibc would map each anew, and fault in every page of every frame."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


def stop_with_parent() -> None:
    """Have Linux send this process SIGTERM when its parent dies, however it dies."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
