"""Reads a config as data, so that a model's folder from someone else runs none of their code.

Literals alone do not make a config harmless. mmengine calls whatever a dotted `type` names, and
MMPose runs the files that some values name. `check_plain` refuses those too.
"""

import ast
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mmcv.transforms import BaseTransform
from mmengine.dataset import BaseDataset
from mmengine.utils import get_object_from_string
from mmpose.codecs.base import BaseKeypointCodec
from torch import nn

from mmpose_sfda.compat.shipped import MMPOSE_FILES
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import check_readable

_MAX_BYTES = 1 << 22
_PACKAGES = ("mmpose", "mmpose_sfda", "mmdet", "mmpretrain", "mmcls", "mmcv", "mmengine")
_KINDS_OF_PART = (nn.Module, BaseTransform, BaseKeypointCodec, BaseDataset)
_BUILT = ("model", "test_dataloader", "val_dataloader")
_CONFIG_SUFFIXES = (".py", ".json", ".yaml", ".yml")
_LAYOUTS = Path("configs/_base_/datasets")


class NotPlainError(ValueError):
    """A config is more than data. The message completes "it ..."."""


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Dict(keys, values):
            return {_value(key): _value(value) for key, value in zip(keys, values)}
        case ast.List(items):
            return list(map(_value, items))
        case ast.Tuple(items):
            return tuple(map(_value, items))
        case ast.Call(ast.Name("dict"), [], keywords) if all(each.arg for each in keywords):
            return {each.arg: _value(each.value) for each in keywords}
        case ast.Call(ast.Name("range"), bounds, []):
            return range(*map(_value, bounds))
    return ast.literal_eval(node)  # type: ignore[arg-type]


def plain_values(path: Path) -> dict[str, Any]:
    """The variables of a Python file that only assigns literals to names. Nothing is run.

    Raises:
        NotPlainError: If it does anything else, or asks mmengine for a `_base_` or a `{{...}}`.
    """
    if check_readable(path) > _MAX_BYTES:
        raise NotPlainError(f"is over {_MAX_BYTES >> 20} MiB")
    try:
        statements = ast.parse(text := path.read_text(encoding="utf-8-sig")).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise NotPlainError("is not valid Python in UTF-8") from error
    values = {}
    for statement in statements:
        try:
            match statement:
                case ast.Assign([ast.Name(name)], value) if not name.startswith("_"):
                    values[name] = _value(value)
                case ast.Expr(ast.Constant()):
                    pass
                case _:
                    raise ValueError
        except (ValueError, TypeError, RecursionError) as error:
            raise NotPlainError(f"has code in line {statement.lineno}") from error
    if "{{" in text:
        raise NotPlainError("has a {{template}}")
    return values


def _entries(node: Any, key: Any = None) -> Iterator[tuple[Any, str]]:
    """Every text under `node`, with the nearest key above it."""
    if isinstance(node, str):
        yield key, node
    elif isinstance(node, dict):
        for own, value in node.items():
            yield from _entries(value, own)
    elif isinstance(node, list | tuple | set):
        for each in node:
            yield from _entries(each, key)


def _is_trusted(module: str) -> bool:
    """Whether importing it runs only OpenMMLab's code or ours, or has been done already."""
    return module.partition(".")[0] in _PACKAGES or module in sys.modules


def _is_part(name: str) -> bool:
    """Whether a `type` can only be a registry's entry, or the class of a network or its data."""
    if not name or not all(word.isidentifier() for word in name.split(".")):
        return not name  # mmcv evaluates the type of an NMS
    if not (module := name.rpartition(".")[0]):  # mmengine imports a name that it does not know
        return name in sys.modules or not getattr(importlib.util.find_spec(name), "origin", None)
    if not _is_trusted(module):
        return False
    found = get_object_from_string(name)
    return found is None or (isinstance(found, type) and issubclass(found, _KINDS_OF_PART))


def _is_stock_layout(name: str, folder: Path) -> bool:
    """Whether it names one of MMPose's keypoint layouts, wherever that is looked for."""
    named = Path(name)
    if named.parent != _LAYOUTS or not (stock := MMPOSE_FILES / named).is_file():
        return False
    others = filter(Path.is_file, (named, folder / named, folder / named.name))
    return all(each.read_bytes() == stock.read_bytes() for each in others)


def _check_values(values: dict[str, Any], folder: Path, parts: Sequence[str]) -> None:
    for _, module in _entries(values.get("custom_imports")):
        if not _is_trusted(module):
            raise NotPlainError(f"imports {module}, which you have not given to --plugin")
    built = [{name: values.get(name) for name in parts}, dict(type=values.get("dataset_type"))]
    for key, text in _entries(built):
        if key == "type" and not _is_part(text):
            raise NotPlainError(f"has the type {text!r:.60}, which is no part of a model")
        if (key == "_scope_" and text not in _PACKAGES) or key == "warp_mode":  # mmdet evaluates it
            raise NotPlainError(f"has {key}={text!r:.60}")
        is_config = Path(text).suffix in _CONFIG_SUFFIXES and key not in ("ann_file", "bbox_file")
        if is_config and not _is_stock_layout(text, folder):
            raise NotPlainError(f"names the file {text!r:.200}, which could be run")


def check_plain(path: Path, cure: str, parts: Sequence[str] = _BUILT) -> None:
    """Stop, and say `cure`, unless the config `path` can be used without running code of its own.

    Args:
        parts: The config's variables that the caller builds anything from.

    Example:
        >>> check_plain(Path("sent/config.py"), "Ask for it again.")
        InputError: sent/config.py is not plain data: it has code in line 1. It was not run. Ask...
    """
    try:
        _check_values(plain_values(path), path.parent, parts)
    except NotPlainError as error:
        raise InputError(f"{path} is not plain data: it {error}. It was not run. {cure}") from error
