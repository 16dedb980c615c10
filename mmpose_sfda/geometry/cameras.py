"""Calibrated cameras, in OpenCV's convention. The world is in millimetres, with z up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mmpose_sfda.geometry import lenses

MOST_POSES = 32  # of one camera's frame, only so many of the surest are triangulated

_NEAREST_DEPTH = 1e-3


class Camera(NamedTuple):
    """One camera, or any batch of them: every field has the same leading dimensions."""

    rotation: Tensor  # (..., 3, 3), with x_camera = rotation @ x_world + translation
    translation: Tensor  # (..., 3)
    focal: Tensor  # (..., 2) pixels
    principal: Tensor  # (..., 2) pixels
    distortion: Tensor  # (..., 8) k1, k2, p1, p2, k3, k4, k5, k6; a fisheye's are k1 to k4
    size: Tensor  # (..., 2) the image's width and height
    fisheye: Tensor  # (..., 1) 1 or 0
    skew: Tensor  # (..., 1) the camera matrix's skew, over its first focal length; usually 0

    @classmethod
    def of(
        cls,
        matrix: Any,
        rotation: Any,
        translation: Any,
        size: Any,
        distortion: Any = (),
        fisheye: bool = False,
    ) -> Camera:
        """One camera from OpenCV's arrays, checked."""
        matrix = np.reshape(matrix, (3, 3)).astype(float)
        if matrix[2, :2].any():
            raise ValueError("the camera matrix is transposed: its last row must be 0, 0, 1")
        terms = np.ravel(np.array(distortion, float))
        if terms[4 if fisheye else 8 :].any():
            raise ValueError("a lens may have 8 distortion terms, and a fisheye 4")
        terms = np.pad(terms, (0, 8))[:8]
        focal, skew = matrix.diagonal()[:2], matrix[0, 1] / (matrix[0, 0] or 1)
        values = rotation, translation, focal, matrix[:2, 2], terms, size, fisheye, skew
        shapes = (3, 3), 3, 2, 2, 8, 2, 1, 1
        camera = cls(
            *(torch.tensor(np.array(v, float).reshape(s)).float() for v, s in zip(values, shapes))
        )
        if not all(field.isfinite().all() for field in camera):
            raise ValueError("a camera's numbers must be finite")
        turn = camera.rotation
        if not torch.allclose(turn @ turn.T, torch.eye(3), atol=1e-2) or turn.det() < 0:
            raise ValueError(f"{turn.tolist()} is not a rotation")
        if (camera.focal <= 0).any() or (camera.size <= 0).any():
            raise ValueError(f"focal {camera.focal.tolist()} and size {size} must be positive")
        return camera

    @classmethod
    def stack(cls, cameras: Sequence[Camera]) -> Camera:
        """A batch, along a new first dimension."""
        return cls(*map(torch.stack, zip(*cameras)))

    def take(self, index: Any) -> Camera:
        """Index the leading dimensions."""
        return Camera(*(field[index] for field in self))

    def to(self, *target: Any) -> Camera:
        """On another device, or in another type."""
        return Camera(*(field.to(*target) for field in self))

    @property
    def position(self) -> Tensor:
        """(..., 3) in the world."""
        return -(self.translation[..., None, :] @ self.rotation)[..., 0, :]

    @property
    def matrix(self) -> list[list[float]]:
        """The 3x3 camera matrix of a single camera."""
        (fx, fy), (cx, cy) = self.focal.tolist(), self.principal.tolist()
        return [[fx, fx * float(self.skew), cx], [0, fy, cy], [0, 0, 1]]

    @property
    def identity(self) -> list[list]:
        """The numbers by which a resumed run knows its cameras. `skew_record` adds the skew."""
        return [field.tolist() for field in self[:-1]]

    def project(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The (..., N, 2) pixels of (..., N, 3) points, and (..., N) whether the image shows them.

        A point behind the camera is never shown, and its pixel means nothing.
        """
        x, y, depth = (self.rotation @ points.mT + self.translation[..., None]).unbind(-2)
        in_front = depth > _NEAREST_DEPTH
        depth = torch.where(in_front, depth, torch.inf)
        x, y = lenses.distort(x / depth, y / depth, self.distortion, self.fisheye)
        u = (x + self.skew * y) * self.focal[..., :1] + self.principal[..., :1]
        v = y * self.focal[..., 1:] + self.principal[..., 1:]
        shown = in_front & (u >= 0) & (v >= 0) & (u < self.size[..., :1]) & (v < self.size[..., 1:])
        return torch.stack([u, v], dim=-1), shown

    def rays(self, pixels: Tensor) -> Tensor:
        """The (..., N, 3) unit directions in the world through (..., N, 2) pixels."""
        x, y = ((pixels - self.principal[..., None, :]) / self.focal[..., None, :]).unbind(-1)
        x, y = lenses.undistort(x - self.skew * y, y, self.distortion, self.fisheye)
        return F.normalize(torch.stack([x, y, torch.ones_like(x)], dim=-1) @ self.rotation, dim=-1)

    def resized(self, zoom: Tensor | float) -> Camera:
        """The camera of the same images, scaled by `zoom`."""
        principal = (self.principal + 0.5) * zoom - 0.5
        return self._replace(focal=self.focal * zoom, principal=principal, size=self.size * zoom)


def letterbox(size: Tensor, new_size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """The (..., 1) scale and (..., 2) offset that centre images of `size` in `new_size`."""
    new = size.new_tensor(new_size)
    scale = (new / size).amin(dim=-1, keepdim=True)
    return scale, (new - size * scale) / 2


@dataclass(frozen=True, eq=False)
class Rig:
    """Two or more named cameras that see one scene. Their images may differ in size.

    A rig never changes, and equals any other of the same calibration.
    """

    names: tuple[str, ...]
    cameras: Camera  # (V, ...)

    @classmethod
    def of(cls, cameras: Mapping[str, Camera]) -> Rig:
        """From single cameras by name."""
        if len(cameras) < 2:
            raise ValueError(f"a rig needs at least 2 cameras, not {len(cameras)}")
        return cls(tuple(cameras), Camera.stack(list(cameras.values())))

    def __len__(self) -> int:
        return len(self.names)

    def project(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """(..., N, 3) points in every view: (..., V, N, 2) pixels, and whether each is shown."""
        return self.cameras.to(points).project(points[..., None, :, :])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rig) and self._numbers == other._numbers

    def __hash__(self) -> int:
        return hash(self._numbers)

    def __deepcopy__(self, memo: Any) -> Rig:
        return self

    @cached_property
    def _numbers(self) -> tuple[float, ...]:
        return tuple(torch.cat([field.flatten() for field in self.cameras]).tolist())
