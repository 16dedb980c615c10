"""MMPose calls `int()` on an array of one radius when it draws, which numpy 2.4 refuses."""

from typing import Any

import numpy as np
from mmengine.utils import digit_version


def allow_drawing_keypoints() -> None:
    """Hand the OpenCV backend a plain number."""
    if digit_version(np.__version__) < digit_version("2.4.0"):
        return
    from mmpose.visualization.opencv_backend_visualizer import OpencvBackendVisualizer

    stock = OpencvBackendVisualizer.draw_circles

    def draw_circles(self: Any, center: Any, radius: Any, *args: Any, **kwargs: Any) -> Any:
        if self.backend == "opencv":
            radius = np.asarray(radius).item()
        return stock(self, center, radius, *args, **kwargs)

    OpencvBackendVisualizer.draw_circles = draw_circles
