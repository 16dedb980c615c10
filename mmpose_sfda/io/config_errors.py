"""Says in one line what is wrong with a config, where mmengine would give a traceback."""

import contextlib
import difflib
import importlib
import re
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from mmengine import Config
from mmengine.registry import Registry, build_from_cfg

from mmpose_sfda.errors import InputError

_PACKAGES = dict(mmpretrain="mmpretrain", mmseg="mmsegmentation", mmyolo="mmyolo")


def _frames_of(error: BaseException, *functions: Callable[..., Any]) -> list[FrameType]:
    """The calls of `functions` that `error` passed through, outermost first."""
    codes = [function.__code__ for function in functions]
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__) if frame.f_code in codes]


def _cause(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split()).rstrip('.')}".removesuffix(": ")


def _first_of(error: BaseException) -> BaseException:
    """The error at the start of a chain. mmengine wraps an import's own twice."""
    return _first_of(error.__context__) if error.__context__ else error


def unknown_type(name: str, registry: Registry, origin: object) -> InputError:
    """The error for a `type` that `registry` does not hold."""
    scope = name.partition(".")[0]
    if package := _PACKAGES.get(scope):
        try:
            importlib.import_module(f"{scope}.registry")
        except Exception as error:  # which mmengine has swallowed
            is_absent = isinstance(error, ModuleNotFoundError) and error.name == scope
            state = "is not installed" if is_absent else f"does not import ({_cause(error)})"
            return InputError(
                f"{name}, which {origin} names, is part of {package}, which {state}. "
                f"Run: pip install {package}"
            )
    known = {each.lower(): each for each in registry.module_dict}
    close = difflib.get_close_matches(name.lower(), known, 1, 0.8)
    return InputError(
        f"{name}, which {origin} names, is no registered {registry.name}. "
        + (f"Did you mean {known[close[0]]}? " if close else "Check its spelling. ")
        + "If it is your own, add its module to the config's `custom_imports`."
    )


def _build_fault(error: Exception, origin: object) -> InputError | None:
    """For an error while a registry built a part."""
    if not (calls := _frames_of(error, build_from_cfg)):
        return None
    part, registry = calls[-1].f_locals["cfg"], calls[-1].f_locals["registry"]
    if not isinstance(part, dict) or "type" not in part:
        return InputError(f"In {origin}, a {registry.name} has no `type`: {part!r:.80}. Add one.")
    name = getattr(part["type"], "__name__", str(part["type"]))
    if isinstance(error, KeyError) and str(error).lstrip("'\"").startswith(f"{name} is not in"):
        return unknown_type(name, registry, origin)
    unknown = re.search(r"__init__\(\) got an unexpected keyword argument '(\w+)'(.*)", str(error))
    if unknown and unknown[1] in part:
        return InputError(
            f"In {origin}, {name} takes no argument `{unknown[1]}`{unknown[2] or '.'} "
            "Correct or remove it."
        )
    last = traceback.extract_tb(error.__traceback__)[-1]
    return InputError(
        f"Cannot build the {name} of {origin} ({_cause(error)}; at {last.filename}:{last.lineno}). "
        "Check its arguments."
    )


def _reading_fault(error: Exception) -> InputError | None:
    """For an error while mmengine read a config file, or one of its `_base_` files."""
    calls = _frames_of(error, Config.fromfile, Config._file2dict, Config._parse_lazy_import)
    if not calls:
        return None
    files = [str(call.f_locals["filename"]) for call in calls]
    lines = [at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename in files]
    if isinstance(error, SyntaxError):
        fault = f"has an error in line {error.lineno} ({error.msg}). Correct it."
    elif lines:
        fault = f"has an error in line {lines[-1]} ({_cause(error)}). Correct it."
    elif isinstance(error, UnicodeError):
        fault = "is not UTF-8 text. Save it as UTF-8."
    elif isinstance(error, PermissionError):
        fault = "cannot be read: permission denied. Give yourself the right to read it."
    elif isinstance(error, FileNotFoundError) and files[-1] != files[0]:
        fault = (
            f"does not exist, and {files[0]} needs it as a `_base_`. Put it there, or use the "
            "config in the training run's folder, which is whole."
        )
    elif isinstance(error, ImportError) and len(calls) == 1:
        reason = _cause(_first_of(error))
        fault = (
            f"cannot load its `custom_imports` ({reason}). "
            "Install the module, or add its folder to PYTHONPATH."
        )
    else:
        fault = f"cannot be read ({_cause(error)})."
    return InputError(f"The config {files[-1]} {fault}")


@contextlib.contextmanager
def explaining_config_errors(origin: object = "the config") -> Iterator[None]:
    """Turn an error in reading a config, or in building one of its parts, into an `InputError`.

    Any other error passes unchanged.

    Example:
        >>> with explaining_config_errors("my_config.py"):
        ...     MODELS.build(dict(type="ResNet", dept=50))
        InputError: In my_config.py, ResNet takes no argument `dept`. Did you mean 'depth'? ...
    """
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        is_system = isinstance(error, OSError)  # such as a full disk, which is no part's fault
        fault = _reading_fault(error) or (None if is_system else _build_fault(error, origin))
        if fault is None:
            raise
        raise fault from error
