"""Patches for mmengine's configs."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import mmengine.config.config
from mmengine.config import Config, ConfigDict, DictAction
from mmengine.runner import Runner


def format_each_config_once() -> None:
    """Keep yapf's last result. mmengine formats the same config at each start and checkpoint."""
    stock = mmengine.config.config.FormatCode
    last: dict[str, Any] = {}

    def format_code(text: str, **options: Any) -> Any:
        if text not in last:
            last.clear()
            last[text] = stock(text, **options)
        return last[text]

    mmengine.config.config.FormatCode = format_code


def format_only_on_request() -> None:
    """`Config.fromfile` forgets `format_python_code=False`, except for a config with imports."""
    stock = Config.fromfile

    @functools.wraps(stock)
    def fromfile(filename: str | Path, *arguments: Any, **options: Any) -> Config:
        config = stock(filename, *arguments, **options)
        if not options.get("format_python_code", True):
            vars(config)["_format_python_code"] = False
        return config

    Config.fromfile = staticmethod(fromfile)


def upgrade_models_in_runners(upgrade: Callable[[Any], Any]) -> None:
    """Have every Runner pass its model's config through `upgrade`, even in MMPose's own scripts."""
    stock = Runner.build_model

    @functools.wraps(stock)
    def build_model(runner: Runner, model: Any) -> Any:
        if isinstance(model, dict) and (upgraded := upgrade(model)) != model:
            model = ConfigDict(upgraded)
            if "model" in runner.cfg:  # which the run stores
                runner.cfg.model = upgraded
        return stock(runner, model)

    Runner.build_model = build_model


@contextlib.contextmanager
def keeping_spaces_in_options() -> Iterator[None]:
    """`--cfg-options` drops every space, even from a path. In the block, one value keeps them."""
    stock = DictAction._parse_iterable

    def parse(text: str) -> Any:
        value = stock(text)
        return text.strip("'\" ") if isinstance(value, str) else value

    with mock.patch.object(DictAction, "_parse_iterable", staticmethod(parse)):
        yield
