"""The `mmpose-sfda` process, which ends as soon as its command has."""

import atexit
import contextlib
import gc
import io
import os
import sys
from collections.abc import Iterator

from mmpose_sfda_cli.main import main

_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


@contextlib.contextmanager
def quick_exit() -> Iterator[None]:
    """If the block succeeds, Python ends without taking torch and MMPose apart, which takes 1 s.

    Threads are still waited for, exit handlers run, and files that were left open are flushed.
    """
    files: list[io.IOBase] = []

    def leave() -> None:
        if files:
            for file in files:
                with contextlib.suppress(ValueError):  # it has been closed
                    file.flush()
            os._exit(0)

    atexit.register(leave)  # before any other, so that it runs last
    yield
    own = [each for each in gc.get_objects() if type(each) in _FILES]
    files += [*own, *filter(None, (sys.stdout, sys.stderr))]  # type: ignore[list-item]


def run() -> None:
    """Run the command that the process was started with."""
    with quick_exit():
        main()
