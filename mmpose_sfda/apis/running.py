"""How the commands train: a shipped config, for some length, in a quiet Runner."""

import contextlib
import logging
import math
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mmengine import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner
from tqdm import tqdm

from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.source_config import read_config
from mmpose_sfda.io.weights import is_final, last_checkpoint


def shipped_config(name: str) -> Path:
    """The path of a file under `configs/`, in an installed package or a checkout."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "configs"
    return (installed if installed.is_dir() else package.parent / "configs") / name


class _ProgressHook(Hook):
    def __init__(self, title: str) -> None:
        self.title = title
        self.bar: Any = None

    def before_train_iter(self, runner: Runner, **_: Any) -> None:
        if self.bar is None:  # not earlier: labelling would spoil its guess of the time left
            steps = dict(total=runner.max_iters, initial=runner.iter, unit="step")
            self.bar = tqdm(desc=self.title, smoothing=0.02, disable=None, **steps)

    def after_train_iter(self, runner: Runner, **_: Any) -> None:
        self.bar.update()

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


@contextlib.contextmanager
def quiet_runner(
    config: Path | Config, folder: Path, options: dict[str, Any], title: str
) -> Iterator[Runner]:
    """A Runner that shows a progress bar, and sends its chatter to `folder/console.log`."""
    values = (config if isinstance(config, Config) else read_config(config)).to_dict()
    # The Runner writes a copy under that name, which would take yapf seconds to format.
    settings = Config(values, " ", "recipe.py", format_python_code=False)
    # mmengine keeps one logger, message hub and visualizer for each name, with its folder.
    names = dict.fromkeys(("experiment_name", "visualizer.name"), uuid.uuid4().hex)
    settings.merge_from_dict({**options, **names, "work_dir": str(folder)})
    folder.mkdir(parents=True, exist_ok=True)
    with (
        (folder / "console.log").open("a", encoding="utf-8") as log,
        contextlib.redirect_stdout(log),
    ):
        runner, progress = Runner.from_cfg(settings), _ProgressHook(title)
        runner.register_hook(progress)
        try:
            yield runner
        finally:  # the logger outlives the file
            progress.close()
            for handler in list(runner.logger.handlers):
                if isinstance(handler, logging.StreamHandler) and handler.stream is log:
                    runner.logger.removeHandler(handler)


class Length(NamedTuple):
    """How long a command trains: `minutes`, or else `iters`."""

    minutes: float | None
    iters: int | None

    @classmethod
    def of(cls, minutes: float | None, iters: int | None, default: float) -> Length:
        """From a user's options, checked. With neither, it is `default` minutes."""
        if minutes is not None and iters is not None:
            raise InputError("Give --minutes or --iters, not both.")
        if iters is None:
            minutes = float(default if minutes is None else minutes)
        if not 0 < (minutes or iters or 0) < math.inf:
            raise InputError("--minutes and --iters must be above 0.")
        return cls(minutes, iters)

    @property
    def options(self) -> dict[str, Any]:
        """As options of a config."""
        return (
            {"train_cfg.max_iters": self.iters}
            if self.iters
            else {"train_cfg.minutes": self.minutes}
        )


def train_to_end(
    config: Path | Config, folder: Path, options: dict[str, Any], title: str
) -> tuple[Path, dict[str, Any]]:
    """Train in `folder`, or go on there. Returns the final checkpoint's path and contents."""
    last = last_checkpoint(folder)
    if last and is_final(state := load_checkpoint(last)):
        return last, state
    with quiet_runner(config, folder, options | dict(resume=bool(last)), title) as runner:
        runner.train()
    last = last_checkpoint(folder) or folder
    return last, load_checkpoint(last)
