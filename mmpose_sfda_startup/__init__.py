"""Repairs MMPose's stack as it is imported, so that MMPose's own scripts run on today's Python.

Python calls `install` when it starts, through `mmpose_sfda.start` or, before 3.15, through
`mmpose_sfda.pth`. A process that never imports mmengine or mmcv is left as it is, and each repair
replaces only something that would crash.
"""

import sys

from mmpose_sfda_startup.repairs import REPAIRS, Module


class _Finder:
    """Finds nothing itself. It has the modules in `REPAIRS` repaired once they have run."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name not in REPAIRS:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (f.find_spec(name, path) for f in others)), None)  # type: ignore[arg-type]
        if spec and spec.loader:
            run = spec.loader.exec_module

            def run_and_repair(module: Module) -> None:
                run(module)
                REPAIRS[name](module)

            spec.loader.exec_module = run_and_repair  # type: ignore[method-assign]
        return spec


def install() -> None:
    """Repair the modules that are imported already, and the others when they are."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type]
        for name in REPAIRS.keys() & sys.modules.keys():
            REPAIRS[name](sys.modules[name])
