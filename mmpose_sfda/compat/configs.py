"""Patches for mmengine's configs."""

from typing import Any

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


def keep_spaces_in_options() -> None:
    """`--cfg-options` drops every space, even from a path. Keep them in a single value."""
    stock = DictAction._parse_iterable

    def parse(text: str) -> Any:
        value = stock(text)
        return text.strip("'\" ") if isinstance(value, str) else value

    DictAction._parse_iterable = staticmethod(parse)
