"""A rig's plan, and a mosaic of its views with the 3D poses on them."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from torch import Tensor

from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.io.poses3d import Frame3D
from mmpose_sfda.skeletons.layout import Layout
from mmpose_sfda.visualization.overlays import draw_pose
from mmpose_sfda.visualization.scenes import person_style, pixels_of

_MOSAIC_PIXELS = 1600 * 900


def _best_seen(points: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each of the (N, 2) points once, with its highest count. The highest of all come last."""
    order = counts.argsort()[::-1]
    first = np.unique(points[order], axis=0, return_index=True)[1]
    kept = order[np.sort(first)[::-1]]
    return points[kept], counts[kept]


def _panel(
    axes: Any, shown: list[int], rig: Rig, space: tuple[Tensor, Tensor], room: Tensor | None
) -> Any:
    cameras = rig.cameras
    points, counts = _best_seen(space[0][:, shown].numpy(), space[1].numpy())
    cloud = axes.scatter(
        *(points.T / 1000),
        c=counts,
        s=54,
        marker="s",
        cmap="Blues",
        vmin=1,
        vmax=len(rig),
    )
    corners = cameras.size[:, None] * torch.tensor([[0.1, 0.1], [0.9, 0.1], [0.9, 0.9], [0.1, 0.9]])
    reach = 0.12 * torch.pdist(cameras.position).max()
    ends = (cameras.position[:, None] + reach * cameras.rays(corners))[..., shown] / 1000
    for name, place, own in zip(rig.names, cameras.position[:, shown] / 1000, ends):
        for end, neighbour in zip(own, own.roll(1, 0)):
            axes.plot(*torch.stack([place, end, neighbour]).numpy().T, color="#333", linewidth=0.8)
        axes.annotate(
            name,
            place.tolist(),
            (5, 5),
            textcoords="offset points",
            weight="bold",
            parse_math=False,
        )
    if room is not None:
        low, high = (room[:, shown] / 1000).tolist()
        size = high[0] - low[0], high[1] - low[1]
        axes.add_patch(Rectangle(low, *size, fill=False, color="#1a7f4b", label="room"))
    axes.set(xlabel=f"{'xyz'[shown[0]]} (m)", ylabel=f"{'xyz'[shown[1]]} (m)", aspect="equal")
    return cloud


def draw_rig(
    rig: Rig, space: tuple[Tensor, Tensor], room: Tensor | None, joints: Tensor | None
) -> np.ndarray:
    """The cameras, the `seen_space`, the room and any (N, K, 3) joints, from above and aside."""
    figure = Figure(figsize=(13, 6), dpi=100, layout="constrained")
    panels = figure.subplots(1, 2)
    for axes, shown, title in zip(panels, ([0, 1], [0, 2]), ("From above", "From the side")):
        cloud = _panel(axes, shown, rig, space, room)
        if joints is not None:
            places = joints.flatten(0, 1)[:, shown].numpy() / 1000
            axes.scatter(*places.T, s=2, color="#e8590c", label="joints")
        axes.set_title(title)
    if room is not None:
        panels[0].legend(markerscale=4)
    figure.colorbar(
        cloud, ax=panels, label="cameras that see a point", ticks=range(2, len(rig) + 1), shrink=0.7
    )
    return pixels_of(figure)


def draw_views(
    rig: Rig, layout: Layout, frame: Frame3D, images: Sequence[np.ndarray | None]
) -> np.ndarray:
    """Each camera's image, or a blank one, with the frame's people. Each keeps one colour."""
    sizes = rig.cameras.size.numpy()
    shape = float((sizes[:, 0] / sizes[:, 1]).max())
    columns = min(len(rig), math.ceil(math.sqrt(len(rig) * 1.5 / shape)))
    rows = math.ceil(len(rig) / columns)
    height = 2 * round(math.sqrt(_MOSAIC_PIXELS / (rows * columns * shape)) / 2)
    width = 2 * math.ceil(height * shape / 2)
    mosaic = np.full((rows * height, columns * width, 3), 40, np.uint8)
    pixels, shown = (each.numpy() for each in rig.project(torch.from_numpy(frame.joints)))
    for view, (name, image) in enumerate(zip(rig.names, images)):
        row, column = divmod(view, columns)
        tile = mosaic[row * height : (row + 1) * height, column * width : (column + 1) * width]
        zoom = height / sizes[view, 1]
        if image is not None:
            zoom = min(height / image.shape[0], width / image.shape[1])
            small = cv2.resize(image, None, fx=zoom, fy=zoom)[:height, :width]
            tile[: len(small), : small.shape[1]] = small
        for person, xy, seen in zip(
            frame.ids, (pixels[:, view] + 0.5) * zoom - 0.5, shown[:, view]
        ):
            draw_pose(tile, xy, person_style(person, layout), seen)
            if seen.any():
                _write(tile, str(person), xy[seen][xy[seen, 1].argmin()] - (0, 12))
        _write(tile, f"{name}, frame {frame.number}", (8, 20))
    return mosaic


def _write(image: np.ndarray, text: str, place: Any) -> None:
    corner = [int(each) for each in place]
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 1)
    cv2.rectangle(
        image,
        (corner[0] - 2, corner[1] + 4),
        (corner[0] + width + 2, corner[1] - height - 2),
        0,
        -1,
    )
    cv2.putText(image, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
