"""Patches for mmengine's configs."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import mmengine.config.config
from mmengine.config import DictAction


def format_each_config_once() -> None:
    """mmengine runs yapf on the same config at each start and checkpoint, for up to seconds."""
    stock = mmengine.config.config.FormatCode
    last: dict[str, Any] = {}

    def format_code(text: str, **options: Any) -> Any:
        if text not in last:
            last.clear()
            last[text] = stock(text, **options)
        return last[text]

    mmengine.config.config.FormatCode = format_code


@contextlib.contextmanager
def keeping_spaces_in_options() -> Iterator[None]:
    """`--cfg-options` drops every space, even from a path. In the block, one value keeps them."""
    stock = DictAction._parse_iterable

    def parse(text: str) -> Any:
        value = stock(text)
        return text.strip("'\" ") if isinstance(value, str) else value

    with mock.patch.object(DictAction, "_parse_iterable", staticmethod(parse)):
        yield
