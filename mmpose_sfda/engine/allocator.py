"""Keeps freed memory in the process, where the next step needs it again."""

import contextlib
import ctypes
import os
import platform
import threading
from collections.abc import Iterator

from mmengine.device import get_device

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_KEEPING = {_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: -1}
# glibc cannot be asked for its settings. These are where its own tuning ends up.
_USUAL = {_M_MMAP_MAX: 65536, _M_MMAP_THRESHOLD: 32 << 20, _M_TRIM_THRESHOLD: 64 << 20}
_in_use = threading.Lock()


@contextlib.contextmanager
def reusing_freed_memory() -> Iterator[None]:
    """By default glibc returns each large tensor to the kernel, and page faults bring it back.

    Within the block it does not. An allocator that the user has tuned is left as it is.
    """
    tuned = any(name.startswith(("MALLOC_MMAP", "MALLOC_TRIM")) for name in os.environ)
    applies = get_device() == "cpu" and platform.libc_ver()[0] == "glibc" and not tuned
    if not applies or not _in_use.acquire(blocking=False):
        yield
        return
    libc = ctypes.CDLL(None)
    try:
        for setting in _KEEPING.items():
            libc.mallopt(*setting)
        yield
    finally:
        for setting in _USUAL.items():
            libc.mallopt(*setting)
        libc.malloc_trim(0)
        _in_use.release()
