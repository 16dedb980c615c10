"""How the world maps to the heatmaps of a batch of frames."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from mmengine.structures import BaseDataElement
from torch import Tensor

from mmpose_sfda.geometry import gaussians, voxels
from mmpose_sfda.geometry.cameras import Camera, Rig, letterbox
from mmpose_sfda.geometry.voxels import Grid
from mmpose_sfda.rig.simulated_detector import perfect_detections


@dataclass(frozen=True)
class Optics:
    """The way from an image, through the model's input, to a heatmap. Sizes are (width, height)."""

    input_size: tuple[int, int]
    heatmap_size: tuple[int, int]
    reads_edges: bool = False  # whether a point beside an image reads its edge, or nothing

    def cells(self, cameras: Camera, pixels: Tensor) -> Tensor:
        """(..., V, N, 2) pixels of each view's original image, as cells of its heatmap."""
        scale, offset = letterbox(cameras.size, self.input_size)
        shrink = offset.new_tensor(self.heatmap_size) / offset.new_tensor(self.input_size)
        return torch.addcmul(
            (offset * shrink)[..., None, :], pixels, (scale * shrink)[..., None, :]
        )

    def sampling_grid(self, cameras: Camera, points: Tensor) -> Tensor:
        """(..., V, N, 2) where to read each view's heatmap for (..., N, 3) points."""
        pixels, shown = cameras.project(points[..., None, :, :])
        if self.reads_edges:
            ahead = points[..., None, :, :] @ cameras.rotation[..., 2, :, None]
            shown = ahead[..., 0] + cameras.translation[..., 2:] > 0
            pixels = pixels.clamp(min=-1).minimum(cameras.size.amax(dim=-1)[..., None, None])
        return voxels.sampling_grid(self.cells(cameras, pixels), shown, self.heatmap_size)


@functools.lru_cache(maxsize=32)
def room_grid(rig: Rig, room: Grid, optics: Optics, device: torch.device) -> Tensor:
    """(V, N, 2) the room's sampling grid, computed once for each rig."""
    with torch.inference_mode(False), torch.no_grad():
        return optics.sampling_grid(rig.cameras.to(device), room.points(device))


class Scene:
    """The cameras of B frames, which share a room and a number of views."""

    def __init__(
        self, samples: Sequence[BaseDataElement], present: Tensor, heatmap_size: tuple[int, int]
    ) -> None:
        self.rigs: list[Rig] = [sample.rig for sample in samples]
        self.cameras = Camera.stack([rig.cameras for rig in self.rigs]).to(present.device)
        self.room: Grid = samples[0].room
        self.optics = Optics(samples[0].input_size, heatmap_size)
        self.present = present

    def room_grids(self, optics: Optics) -> Tensor:
        """(B, V, X * Y * Z, 2) where to read each view's heatmaps for the room's voxels."""
        device = self.present.device
        return torch.stack([room_grid(rig, self.room, optics, device) for rig in self.rigs])

    def lift_room(self, heatmaps: Tensor) -> Tensor:
        """(B, V, J, H, W) heatmaps as (B, J, X, Y, Z) volumes of the room."""
        return voxels.lift(heatmaps, self.room_grids(self.optics), self.present).unflatten(
            2, self.room.bins
        )

    def lift_cubes(self, heatmaps: Tensor, cube: Grid, frames: Tensor, centres: Tensor) -> Tensor:
        """(N, J, X, Y, Z) volumes round the (N, 3) `centres`, each in its one of `frames`."""
        points = centres[:, None] + cube.points(centres.device)
        grid = self.optics.sampling_grid(self.cameras.take(frames), points)
        return voxels.lift(heatmaps[frames], grid, self.present[frames]).unflatten(2, cube.bins)

    def observe(self, poses: Tensor) -> Tensor:
        """(B, P, J, 3) poses as perfect (B, V, P, J, 3) detections."""
        return perfect_detections(self.cameras, poses)

    def draw(self, detections: Tensor, sigma: float) -> Tensor:
        """(B, V, P, J, 3) x, y and score as (B, V, J, H, W) heatmaps. Larger people blur more."""
        cells = self.optics.cells(self.cameras, detections[..., :2].flatten(2, 3))
        cells = cells.unflatten(2, detections.shape[2:4])
        score = detections[..., 2].nan_to_num(0).clamp(0, 1) * self.present[..., None, None]
        seen = (score > 0)[..., None] & cells.isfinite()
        extent = cells.where(seen, -1e9).amax(dim=3) - cells.where(seen, 1e9).amin(dim=3)
        width = sigma * 2**0.5 * extent.amax(dim=-1).clamp(48, 192) / 96
        blobs = gaussians.render(
            cells.where(seen, -1e6), self.optics.heatmap_size, width[..., None, None]
        )
        return blobs.mul_(score[..., None, None]).amax(dim=2)
