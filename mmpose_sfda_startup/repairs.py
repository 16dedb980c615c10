"""What to do to each broken module once it has run. Every start of Python imports this file."""

import os
import sys
from types import ModuleType as Module
from types import SimpleNamespace

__all__ = ["REPAIRS", "Module"]


def _spec(name: str) -> SimpleNamespace:
    from importlib.util import find_spec

    spec = find_spec(name)
    return SimpleNamespace(loader=spec and spec.loader, origin=spec and spec.origin)


def _find_loaders(module: Module) -> None:
    """Python 3.14 removed `pkgutil.find_loader`."""
    vars(module)["pkgutil"] = SimpleNamespace(find_loader=lambda name: _spec(name).loader)


def _find_packages(module: Module) -> None:
    """setuptools 82 removed `pkg_resources`, through which mmengine finds `mmpose::` configs."""

    def is_installed(package: str) -> bool:
        return bool(_spec(package).origin)

    def get_installed_path(package: str) -> str:
        if not is_installed(package):
            raise ModuleNotFoundError(f"{package} is not installed.", name=package)
        return os.path.dirname(_spec(package).origin)

    for user in (module.__name__, "mmengine.utils", "mmengine.config.config", "mmengine.hub.hub"):
        names = vars(sys.modules[user]) if user in sys.modules else {}
        names.update(
            {f.__name__: f for f in (is_installed, get_installed_path) if f.__name__ in names}
        )


def _supply_ops(module: Module) -> None:
    """MMPose imports `mmcv._ext`, the compiled ops, which mmcv-lite lacks."""
    from mmpose_sfda_startup import mmcv_ops

    _find_loaders(module)
    mmcv_ops.stand_in()


def _deform_convolutions(module: Module) -> None:
    """DEKR's head needs a compiled op. torchvision has it too, with its gradient."""
    if sys.modules["mmcv._ext"].__spec__.loader is None:  # type: ignore[union-attr]
        from mmpose_sfda_startup.mmcv_ops import deform_conv2d

        vars(module)["deform_conv2d"] = deform_conv2d


def _draw_keypoints(module: Module) -> None:
    """MMPose calls `int()` on an array of one radius, which numpy refuses."""
    import numpy as np

    visualizer = module.OpencvBackendVisualizer
    stock = visualizer.draw_circles

    def draw_circles(
        self: SimpleNamespace, center: object, radius: object, *args: object, **kwargs: object
    ) -> object:
        if self.backend == "opencv":
            radius = np.asarray(radius).item()
        return stock(self, center, radius, *args, **kwargs)

    visualizer.draw_circles = draw_circles


REPAIRS = {
    "mmengine.utils.dl_utils.misc": _find_loaders,
    "mmengine.utils.package_utils": _find_packages,
    "mmcv.utils.ext_loader": _supply_ops,
    "mmcv.ops.deform_conv": _deform_convolutions,
    "mmpose.visualization.opencv_backend_visualizer": _draw_keypoints,
}
