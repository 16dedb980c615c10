"""Imports OpenVINO so that it sends nothing."""

import functools
import importlib
import sys
from types import ModuleType
from typing import Any

_CONVERTER = "openvino.tools.ovc"


@functools.cache
def import_openvino() -> ModuleType:
    """OpenVINO's runtime, without its model converter.

    A plain `import openvino` imports the converter, which at once stores an id under the home
    folder and reports the import to Google Analytics. The runtime has no such code. The converter
    is still imported for a program that asks for it.
    """
    if "openvino" in sys.modules:
        return importlib.import_module("openvino")
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]  # OpenVINO expects this ImportError
    try:
        openvino = importlib.import_module("openvino")
    finally:
        del sys.modules[_CONVERTER]

    def on_demand(name: str) -> Any:
        if name not in ("convert_model", "tools"):
            raise AttributeError(f"module 'openvino' has no attribute {name!r}")
        openvino.convert_model = importlib.import_module(_CONVERTER).convert_model  # type: ignore[attr-defined]
        return getattr(openvino, name)

    vars(openvino)["__getattr__"] = on_demand
    return openvino
