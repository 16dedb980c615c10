"""3D skeletons beside their overlays on each view."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmpose.registry import HOOKS

from mmpose_sfda.geometry.cameras import Rig, letterbox
from mmpose_sfda.geometry.voxels import Grid
from mmpose_sfda.io.images import write_image
from mmpose_sfda.skeletons.layout import Layout
from mmpose_sfda.visualization.overlays import overlay, resized, sheet

_HEIGHT = 320


def _color(person: int) -> tuple[float, ...]:
    return colormaps["tab10"](person % 10)[:3]


def person_style(person: int, layout: Layout) -> dict[str, Any]:
    """What `overlay` needs to draw a person in a colour of their own."""
    rgb = 255 * np.array(_color(person))
    return dict(
        skeleton_links=[layout.indices(link) for link in layout.links],
        skeleton_link_colors=[rgb] * len(layout.links),
        keypoint_colors=[rgb] * len(layout.keypoints),
    )


def pixels_of(figure: Figure) -> np.ndarray:
    """The figure as a BGR image."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., 2::-1]


def _plot(poses: np.ndarray, links: list[list[int]], room: Grid) -> np.ndarray:
    figure = Figure(figsize=(4.2, _HEIGHT / 100), dpi=100)
    axes: Any = figure.add_axes((0, 0.04, 0.95, 1), projection="3d")
    for person, pose in enumerate(poses / 1000):
        for link in links:
            axes.plot(*pose[link].T, color=_color(person))
    for name, center, size in zip("xyz", room.center, room.size):
        limits = (center - size / 2) / 1000, (center + size / 2) / 1000
        axes.set(**{f"{name}lim": limits, f"{name}label": f"{name} (m)"})
    axes.set_box_aspect(room.size)
    axes.locator_params(nbins=4)
    return pixels_of(figure)


def draw_scene(
    item: dict[str, Any], poses: torch.Tensor, layout: Layout, caption: str
) -> np.ndarray:
    """(N, J, 3) poses on one frame of a `MultiViewDataset`. Each person keeps one colour."""
    sample = item["data_samples"]
    rig: Rig = sample.rig
    links = [layout.indices(link) for link in layout.links]
    pixels, shown = rig.project(poses)
    scale, offset = letterbox(rig.cameras.size, sample.input_size)
    pixels = pixels * scale[:, None] + offset[:, None]
    blank = torch.full((len(rig), 3, *sample.input_size[::-1]), 48, dtype=torch.uint8)
    tiles = []
    for view, image in enumerate(item.get("images", blank).permute(0, 2, 3, 1).cpu().numpy()):
        zoom = _HEIGHT / len(image)
        tile = resized(image, _HEIGHT)
        for person in range(len(poses)):
            xy = (pixels[person, view].numpy() + 0.5) * zoom - 0.5
            tile = overlay(tile, xy, person_style(person, layout), shown[person, view].numpy())
        tiles.append(tile)
    return sheet({caption: [*tiles, _plot(poses.numpy(), links, sample.room)]})


@HOOKS.register_module()
class SceneVisualizationHook(Hook):
    """Saves every `interval`-th validated or tested frame. `--show-dir` turns it on.

    It takes the options that MMPose's scripts set, but opens no window for `--show`.
    """

    def __init__(
        self, enable: bool = False, out_dir: str | None = None, interval: int = 1, **_: Any
    ) -> None:
        self.enable, self.out_dir, self.interval = enable, out_dir, interval

    def _after_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any, outputs: Sequence[Any], mode: str
    ) -> None:
        if not self.enable or mode == "train":
            return
        folder = Path(self.out_dir or Path(runner.log_dir, "scenes"))
        for number, sample in enumerate(outputs):
            if sample.index % self.interval == 0:
                item = {key: values[number] for key, values in data_batch.items()}
                poses = sample.pred_instances.keypoints
                picture = draw_scene(item, poses, sample.pred_layout, f"{sample.name}: predicted")
                write_image(folder / f"{sample.name}.jpg", picture)
