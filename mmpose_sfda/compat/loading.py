"""Has mmengine load checkpoints our way in our runs, and its own way in anyone else's."""

import contextlib
import functools
import pickle
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from mmengine.runner import CheckpointLoader, Runner
from mmengine.runner import checkpoint as stock

from mmpose_sfda.compat.checkpoints import load_checkpoint, read_checkpoint
from mmpose_sfda.errors import InputError

_is_ours = ContextVar("is_ours", default=False)


@contextlib.contextmanager
def safe_loading() -> Iterator[None]:
    """Within the block, mmengine reads files and URLs through `load_checkpoint`."""
    token = _is_ours.set(True)
    try:
        yield
    finally:
        _is_ours.reset(token)


def _uses_our_parts(runner: Runner) -> bool:
    modules = {type(part).__module__ for part in (*runner.model.modules(), *runner.hooks)}
    return "mmpose_sfda" in str([modules, runner.cfg.get("custom_imports")])


def _safe_in_our_runs(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapped(runner: Runner, *args: Any, **kwargs: Any) -> Any:
        with safe_loading() if _uses_our_parts(runner) else contextlib.nullcontext():
            return method(runner, *args, **kwargs)

    return wrapped


def _scheme(load: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(load)
    def wrapped(filename: str, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        if _is_ours.get():
            return load_checkpoint(filename, map_location)
        try:
            return load(filename, map_location, *args, **kwargs)
        except pickle.UnpicklingError:  # torch refuses mmengine's log history and numpy's arrays
            with contextlib.suppress(InputError):
                return read_checkpoint(Path(filename).expanduser(), map_location)
            raise

    return wrapped


def patch_mmengine() -> None:
    """Outside our runs, the one change is that a file which torch refuses may open after all."""
    stock.load_from_http = _scheme(stock.load_from_http)  # also behind `torchvision://`
    CheckpointLoader.register_scheme(["http://", "https://"], stock.load_from_http, force=True)
    CheckpointLoader.register_scheme("", _scheme(stock.load_from_local), force=True)
    for name in ("load_checkpoint", "_init_model_weights"):
        setattr(Runner, name, _safe_in_our_runs(getattr(Runner, name)))
