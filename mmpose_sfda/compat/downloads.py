"""Weights by their address, kept where MMPose and torch keep theirs."""

import hashlib
import re
import socket
import sys
import tempfile
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlparse

import torch
from mmengine.dist import barrier, get_local_rank

from mmpose_sfda.errors import InputError

_TIMEOUT = 30  # seconds of silence from the server


def _fetch(url: str, path: Path, check: Callable[[Path], object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    print(f"Downloading {url} to {path}", file=sys.stderr, flush=True)
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(timeout or _TIMEOUT)  # torch sets none, and would wait for ever
    try:
        with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
            torch.hub.download_url_to_file(url, str(scratch := Path(folder, path.name)))
            check(scratch)
            scratch.replace(path)
    finally:
        socket.setdefaulttimeout(timeout)


def downloaded(url: str, check: Callable[[Path], object]) -> Path:
    """The file at `url`, from the cache if it is there.

    Args:
        check: Raises an `InputError` for a file that is cut off, or is a proxy's error page. Such
            a file never enters the cache.
    """
    name = Path(urlparse(url).path).name
    if not re.search("-[0-9a-f]{8}", name):  # two addresses may both end in model.pth
        name = f"{hashlib.sha256(url.encode()).hexdigest()[:8]}-{name}"
    path = Path(torch.hub.get_dir(), "checkpoints", name)
    if get_local_rank() == 0 and not path.exists():
        try:
            _fetch(url, path, check)
        except (OSError, HTTPException, InputError) as error:
            cause = str(error).partition(". ")[0].split(f"{name} ")[-1]
            cause = f"what came {cause}" if isinstance(error, InputError) else cause
            raise InputError(
                f"Could not download {url} ({cause}). Save it as {path}, or name a local file."
            ) from error
    barrier()
    return path
