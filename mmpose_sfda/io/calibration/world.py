"""Other worlds' units and axes."""

import numpy as np
import torch

from mmpose_sfda.geometry.cameras import Camera

UNITS = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
# For each axis that may point up, the rotation that takes such a world's points to ours.
UP_AXES = {
    name: np.array(rows, float)
    for name, rows in {
        "z": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
        "-z": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
        "y": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
        "-y": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
        "x": [[0, 1, 0], [0, 0, 1], [1, 0, 0]],
        "-x": [[0, 1, 0], [0, 0, -1], [-1, 0, 0]],
    }.items()
}


def in_our_world(cameras: Camera, units: str, up: str) -> Camera:
    """The same cameras in millimetres, with z up."""
    return cameras._replace(
        rotation=cameras.rotation @ torch.tensor(UP_AXES[up].T).float(),
        translation=cameras.translation * UNITS[units],
    )


def likely_up(cameras: Camera) -> str:
    """The axis that the tops of some cameras point nearest to, on average."""
    tops = -cameras.rotation[:, 1].mean(dim=0).numpy()
    return max(UP_AXES, key=lambda axis: float(UP_AXES[axis][2] @ tops))
