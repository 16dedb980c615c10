"""What a checkpoint's meta may hold beside plain data, each rebuilt as something that is inert.

torch's safe reader fills only plain dicts and lists, so other containers come back as those.
"""

import argparse
import datetime
import types
from collections import OrderedDict
from collections.abc import Callable
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

from mmengine.config import ConfigDict


class Unread:
    """Takes the place of an object whose contents are of no use, such as a whole `Config`."""

    def __setstate__(self, state: Any) -> None:
        pass


def _made_by(function: Callable[..., Any]) -> type:
    """A class that gives `function`'s result, whether a pickle calls it or its `__new__`."""
    return type("StandIn", (), {"__new__": lambda _, *arguments: function(*arguments)})


def _attribute_dict(*arguments: Any) -> dict[Any, Any]:
    """mmengine pickles its own with the contents as argument. Others get theirs afterwards."""
    whole = len(arguments) == 1 and isinstance(arguments[0], dict)
    return ConfigDict(arguments[0]) if whole else OrderedDict()


_ATTRIBUTE_DICTS = (
    "mmengine.config.config.ConfigDict",
    "mmcv.utils.config.ConfigDict",
    "addict.addict.Dict",
    "easydict.EasyDict",
    "yacs.config.CfgNode",
)
STAND_INS: dict[str, Any] = {
    "argparse.Namespace": argparse.Namespace,
    "types.SimpleNamespace": types.SimpleNamespace,
    "collections.defaultdict": lambda *_: {},
    "collections.deque": lambda items=(), *_: items if isinstance(items, list) else [],
    "builtins.frozenset": frozenset,
    "torch.torch_version.TorchVersion": _made_by(lambda text: text),
    **dict.fromkeys(_ATTRIBUTE_DICTS, _made_by(_attribute_dict)),
    **dict.fromkeys(("mmengine.config.config.Config", "mmcv.utils.config.Config"), Unread),
    # As a defaultdict's factory, which is never called.
    **{f"builtins.{name}": Unread for name in ("int", "float", "str", "bool", "tuple")},
    **{
        f"datetime.{name}": getattr(datetime, name)
        for name in ("date", "datetime", "timedelta", "timezone")
    },
    **{  # a pure path reaches no file, and opens on any system
        f"{module}.{pure}{system}Path": _made_by(path)
        for module in ("pathlib", "pathlib._local")  # the second is Python 3.13's
        for pure in ("", "Pure")
        for system, path in dict(Posix=PurePosixPath, Windows=PureWindowsPath).items()
    },
}
