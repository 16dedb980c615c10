"""Random views of a batch, drawn on its device from torch's generator."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mmpose_sfda.geometry import affine, gaussians
from mmpose_sfda.geometry.views import Keypoints, View


def _uniform(low: float, high: float, like: Tensor, *shape: int) -> Tensor:
    return torch.rand(len(like), *shape, device=like.device) * (high - low) + low


def grey(images: Tensor) -> Tensor:
    """(B, 1, H, W) the brightness of BGR images."""
    blue, green, red = images.split(1, dim=1)
    return (0.114 * blue).add_(green, alpha=0.587).add_(red, alpha=0.299)


def random_crop(view: View, min_area: float) -> View:
    """Zoom in on a random part of each image that holds at least `min_area` of it."""
    side = _uniform(min_area, 1, view.images).sqrt()[:, None]
    x, y = (_uniform(-0.5, 0.5, view.images, 2) * (1 - side) / side).unbind(1)
    shift = torch.stack([x * view.size[0], y * view.size[1]], dim=1)
    linear = torch.eye(2, device=side.device) / side[..., None]
    return view.warped(affine.centred(linear, shift, view.size, view.size), view.size)


@dataclass(frozen=True)
class RandomView:
    """The ranges that a view is drawn from. The defaults give the plain crop."""

    rotation: float = 0.0  # degrees, either way
    shear: float = 0.0  # degrees, either way
    scale: tuple[float, float] = (1.0, 1.0)
    shift: float = 0.0  # share of the side, either way
    flip: float = 0.0  # probability; a layout with no left and right is never flipped
    color: float = 0.0  # brightness, contrast and saturation change by up to this share
    blur: float = 0.0  # largest sigma, in pixels
    noise: float = 0.0  # largest standard deviation, as a share of white
    cutouts: int = 0  # grey squares, each over a keypoint
    cutout_size: tuple[float, float] = (0.08, 0.16)  # share of the longer side
    plain: float = 0.0  # probability that the crop keeps its framing, and is at most flipped
    cubic: bool = False  # bilinear resampling blurs, and a model learns from that

    def __call__(
        self,
        view: View,
        size: tuple[int, int],
        hide: Keypoints | None = None,
        turn: Tensor | float = 0.0,
    ) -> View:
        """A view of `size`, turned by a further `turn` degrees.

        Cut-outs cover valid keypoints of `hide`, given in the image.
        """
        view = view.warped(self._matrix(view, size, turn), size, self.cubic)
        images = self._photometric(view.images)
        if self.cutouts and hide is not None:
            images = self._cut_out(images, view.to_view(hide))
        return view._replace(images=images)

    def _matrix(self, view: View, size: tuple[int, int], turn: Tensor | float = 0.0) -> Tensor:
        like = view.images
        moves = _uniform(0, 1, like) >= self.plain if self.plain else like.new_ones(len(like)) > 0
        linear = affine.rotation_and_shear(
            _uniform(-self.rotation, self.rotation, like) * moves + turn,
            _uniform(-self.shear, self.shear, like) * moves,
        ) * _uniform(*self.scale, like, 1, 1).where(moves[:, None, None], 1)
        same = torch.arange(view.flip_indices.shape[1], device=like.device)
        flip = (_uniform(0, 1, like) < self.flip) & (view.flip_indices != same).any(dim=1)
        linear[:, 0] *= 1 - 2 * flip[:, None].float()
        shift = torch.stack([_uniform(-self.shift, self.shift, like) * n for n in size], dim=1)
        return affine.centred(linear, shift * moves[:, None], view.size, size)

    def _photometric(self, images: Tensor) -> Tensor:
        if self.color:
            factors = _uniform(1 - self.color, 1 + self.color, images, 3, 1, 1)
            brightness, contrast, saturation = factors.split(1, dim=1)
            light = grey(images)
            gain = brightness * contrast
            level = brightness * (1 - contrast) * light.mean(dim=(2, 3), keepdim=True)
            base = light.mul_(gain * (1 - saturation)).add_(level)
            images = torch.addcmul(base, images, gain * saturation)
        if self.blur:
            sigma = _uniform(0.01, self.blur, images, 1, 1, 1)
            images = gaussians.blur(images, sigma, radius=round(3 * self.blur))
        if self.noise:
            spread = _uniform(0, 255 * self.noise, images, 1, 1, 1)
            images = torch.addcmul(images, torch.randn_like(images), spread)
        return images.clamp_(0, 255)

    def _cut_out(self, images: Tensor, keypoints: Keypoints) -> Tensor:
        count = min(self.cutouts, keypoints.valid.shape[1])
        draw, chosen = (torch.rand_like(keypoints.score) + keypoints.valid).topk(count, dim=1)
        centres = keypoints.xy.gather(1, chosen[..., None].expand(-1, -1, 2))
        height, width = images.shape[2:]
        reach = _uniform(*self.cutout_size, images, count) * (max(height, width) / 2) * (draw >= 1)
        columns, rows = (
            (torch.arange(n, device=images.device) - centres[..., axis, None]).abs()
            < reach[..., None]
            for axis, n in enumerate((width, height))
        )
        covered = rows.float().mT @ columns.float() > 0
        return images.masked_fill_(covered[:, None], 128)
