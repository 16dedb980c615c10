"""Keeps freed memory in the process, where the next step needs it again."""

import ctypes
import platform

from mmengine.device import get_device

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def reuse_freed_memory() -> None:
    """By default glibc returns each large tensor to the kernel, and page faults bring it back."""
    if get_device() == "cpu" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
