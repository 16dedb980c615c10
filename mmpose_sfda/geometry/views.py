"""A view is an image and the matrix that leads to it from the original image."""

from typing import NamedTuple

import torch
from torch import Tensor

from mmpose_sfda.geometry import affine


class Keypoints(NamedTuple):
    """Labels or pseudo labels of B instances."""

    xy: Tensor  # (B, K, 2) pixels
    score: Tensor  # (B, K) confidence
    valid: Tensor  # (B, K) false where unlabelled, or outside a view that it came through


class View(NamedTuple):
    """B instances, each seen through its own affine map. A mirror also swaps left and right."""

    images: Tensor  # (B, 3, H, W) BGR, 0 to 255
    matrix: Tensor  # (B, 3, 3) from the original image's pixels to these
    flip_indices: Tensor  # (B, K) each keypoint's partner on the other side

    @property
    def size(self) -> tuple[int, int]:
        """(width, height)."""
        return self.images.shape[3], self.images.shape[2]

    @property
    def scale(self) -> Tensor:
        """(B,) how many of these pixels one of the original image's spans."""
        return self.matrix[:, :2, :2].square().sum(dim=(1, 2)).div(2).sqrt()

    @property
    def centre(self) -> Tensor:
        """(B, 2) where the middle of each view lies in the original image."""
        middle = (self.matrix.new_tensor(self.size) - 1) / 2
        return affine.transform(affine.invert(self.matrix), middle[None, None])[:, 0]

    def warped(self, matrix: Tensor, size: tuple[int, int], cubic: bool = False) -> View:
        """A view of this view."""
        images = affine.warp(self.images.float(), matrix, size, cubic)
        return View(images, matrix @ self.matrix, self.flip_indices)

    def to_view(self, keypoints: Keypoints) -> Keypoints:
        """From the original image into this view."""
        xy = affine.transform(self.matrix, keypoints.xy)
        valid = keypoints.valid & affine.inside(xy, self.size)
        return self._swap_sides(Keypoints(xy, keypoints.score, valid))

    def to_image(self, keypoints: Keypoints) -> Keypoints:
        """From this view back to the original image."""
        xy = affine.transform(affine.invert(self.matrix), keypoints.xy)
        valid = keypoints.valid & affine.inside(keypoints.xy, self.size)
        return self._swap_sides(Keypoints(xy, keypoints.score, valid))

    def restrict(self, keypoints: Keypoints) -> Keypoints:
        """The image's `keypoints`, valid only where this view shows them."""
        shown = affine.inside(affine.transform(self.matrix, keypoints.xy), self.size)
        return keypoints._replace(valid=keypoints.valid & shown)

    def _swap_sides(self, keypoints: Keypoints) -> Keypoints:
        same = torch.arange(self.flip_indices.shape[1], device=self.matrix.device)
        order = torch.where(affine.mirrors(self.matrix)[:, None], self.flip_indices, same)
        xy, score, valid = keypoints
        xy = xy.gather(1, order[..., None].expand(-1, -1, 2))
        return Keypoints(xy, score.gather(1, order), valid.gather(1, order))
