"""mmengine runs yapf on the same config at each start and each checkpoint, for up to seconds."""

from typing import Any

import mmengine.config.config


def format_each_config_once() -> None:
    """Remember the last text that was formatted."""
    stock = mmengine.config.config.FormatCode
    last: dict[str, Any] = {}

    def format_code(text: str, **options: Any) -> Any:
        if text not in last:
            last.clear()
            last[text] = stock(text, **options)
        return last[text]

    mmengine.config.config.FormatCode = format_code
