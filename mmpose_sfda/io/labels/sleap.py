"""The labels in a SLEAP project, whose pictures are in videos, in image files or inside it."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.footage import IMAGE_SUFFIXES
from mmpose_sfda.io.images import eight_bit
from mmpose_sfda.io.labels.base import (
    EXPORT_AGAIN,
    LABEL_FORMATS,
    LabelledFrame,
    Labels,
    locate,
    poses_of,
)
from mmpose_sfda.io.poses2d.sleap import sleap_project
from mmpose_sfda.skeletons.layout import Layout


def _packaged(video: Any, path: Path, number: int) -> np.ndarray:
    """A frame that is stored in the HDF5 file `path`, which is on this machine."""
    with parsing(path, "a video's frames", EXPORT_AGAIN):
        if video.backend is None:
            video.open(str(path.resolve(strict=True)))
        image = video[number]
        return eight_bit(image[..., 0] if image.shape[2] == 1 else image[..., 2::-1].copy())


def _names(video: Any) -> list[str]:
    return video.filename if isinstance(video.filename, list) else [video.filename]


def _frame(frame: Any, found: dict[str, Path]) -> LabelledFrame:
    video, number = frame.video, int(frame.frame_idx)
    xy = np.array([each.numpy() for each in frame.user_instances or frame.predicted_instances])
    made = partial(LabelledFrame, by_model=not frame.user_instances)
    path = found[_names(video)[number if isinstance(video.filename, list) else 0]]
    if dataset := video.backend_metadata.get("dataset"):
        # One package holds the frames of many videos, each under a name of its own.
        return made(
            path / dataset, poses_of(xy), number, load=partial(_packaged, video, path, number)
        )
    poses = poses_of(video.to_source_coords(xy))
    return made(
        path, poses, None if path.suffix.lower() in IMAGE_SUFFIXES and _is_still(video) else number
    )


def _is_still(video: Any) -> bool:
    """Whether each of a video's frames is a file, and not a page of a stack."""
    return isinstance(video.filename, list) or (video.shape or (1,))[0] == 1


@LABEL_FORMATS.register("SLEAP's project or package", ".slp")
def read_sleap(path: Path) -> Labels:
    """The instances that a person placed. A frame with predictions alone is marked `by_model`."""
    with sleap_project(path, EXPORT_AGAIN) as project:
        filled = [frame for frame in project.labeled_frames if frame.instances]
        if len({tuple(each.skeleton.node_names) for frame in filled for each in frame}) > 1:
            raise InputError(f"{path} uses several skeletons. Save a project for each.")
        if not filled:
            return Labels(Layout.listed([]), [])
        found = locate((name for video in project.videos for name in _names(video)), path)
        skeleton = filled[0][0].skeleton
        layout = Layout.listed(skeleton.node_names, skeleton.edge_inds)
        return Labels(layout, [_frame(frame, found) for frame in filled])
