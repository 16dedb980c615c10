"""Patches for mmengine's configs."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import mmengine.config.config
from mmengine.config import ConfigDict, DictAction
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
