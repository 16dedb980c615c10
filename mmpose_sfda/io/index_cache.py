"""Keeps what was read from thousands of small files, until one of them changes."""

import contextlib
import hashlib
import os
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from mmengine.logging import print_log

from mmpose_sfda.io.files import atomic

FORMAT_VERSION = 1


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


def cached_index(
    folder: Path,
    settings: object,
    files: Sequence[Path],
    build: Callable[[], dict[str, np.ndarray]],
) -> dict[str, np.ndarray]:
    """The arrays that `build` makes of `files` in `folder`, under `settings`.

    They are kept in `$XDG_CACHE_HOME/mmpose-sfda`, since data folders are often read-only.
    """
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mmpose-sfda")
    path = home / f"{_digest((str(folder.resolve()), settings))}.npz"
    states = zip((str(file.relative_to(folder)) for file in files), map(os.stat, files))
    stamp = _digest([FORMAT_VERSION, *((name, s.st_size, s.st_mtime_ns) for name, s in states)])
    unreadable = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)
    with contextlib.suppress(*unreadable), np.load(path) as stored:
        if stored["stamp"] == stamp:
            return {name: stored[name] for name in stored.files if name != "stamp"}
    print_log(f"Indexing {len(files)} files in {folder}; the next run skips this", "current")
    index = build()
    with contextlib.suppress(OSError), atomic(path) as scratch:
        np.savez(scratch, stamp=stamp, **index)  # type: ignore[arg-type]
    return index
