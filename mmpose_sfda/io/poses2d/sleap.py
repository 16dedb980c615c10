"""SLEAP's project files and analysis files."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.hdf5 import open_hdf5, texts
from mmpose_sfda.io.poses2d.base import EXPORT_AGAIN, POSE_FORMATS, Poses2D
from mmpose_sfda.skeletons.layout import Layout

_ANALYSIS = "SLEAP's `tracks` and `node_names`"
_AXES = "frame", "track", "node", "xy"


def _is_analysis(path: Path) -> bool:
    with open_hdf5(path, _ANALYSIS, EXPORT_AGAIN) as file:
        return "tracks" in file and "node_names" in file


@POSE_FORMATS.register("SLEAP's analysis file", ".h5", ".hdf5", recognise=_is_analysis)
def read_sleap_analysis(path: Path) -> Poses2D:
    """An exported `.analysis.h5`.

    sleap-io's reader needs scores that older exports lack, so the arrays are read directly.
    """
    with open_hdf5(path, _ANALYSIS, EXPORT_AGAIN) as file:
        usual = ["track", "xy", "node", "frame"][:: 1 if file.attrs.get("transpose", True) else -1]
        stored = json.loads(file["tracks"].attrs.get("dims", json.dumps(usual)))

        def ordered(name: str, axes: list[str]) -> np.ndarray:
            return file[name][()].transpose([axes.index(axis) for axis in _AXES if axis in axes])

        xy, names = ordered("tracks", stored), texts(file["node_names"][()])
        if xy.shape[2:] != (len(names), 2):
            raise ValueError(f"`tracks` is not x and y for each of {len(names)} nodes")
        poses = np.ones((*xy.shape[:3], 3), np.float32)
        poses[..., :2] = xy
        if "point_scores" in file:  # a point that a person placed has none
            scores = ordered("point_scores", [axis for axis in stored if axis != "xy"])
            np.copyto(poses[..., 2], scores, where=scores > 0)
        links = tuple(tuple(texts(ends)) for ends in file.get("edge_names", ()))
        layout = Layout("sleap", tuple(names), links)  # type: ignore[arg-type]
        return Poses2D.of_array(path, np.arange(len(poses)), poses, layout)


def _pose(instance: Any) -> np.ndarray:
    points = instance.points
    scores = points["score"] if "score" in points.dtype.names else np.ones(len(points))
    return np.c_[instance.numpy(), np.where(scores > 0, scores, 1)]


@contextlib.contextmanager
def sleap_project(path: Path, cure: str) -> Iterator[Any]:
    """Yield sleap-io's `Labels`, with no video opened. A failure of the block names the file."""
    with open_hdf5(path, "a SLEAP project", cure):
        try:
            import sleap_io
        except ImportError as error:
            raise InputError(
                f"{path} needs sleap-io. Install it with `pip install 'mmpose-sfda[hdf5]'`."
            ) from error
        yield sleap_io.load_slp(str(path.absolute()), open_videos=False)


@POSE_FORMATS.register("SLEAP's project", ".slp")
def read_sleap_project(path: Path) -> Poses2D:
    """A `.slp` file of one video. A person's corrections replace the predictions that they mend."""
    with sleap_project(path, EXPORT_AGAIN) as labels:
        filled = [frame for frame in labels.labeled_frames if frame.instances]
        skeletons = {tuple(each.skeleton.node_names) for frame in filled for each in frame}
        if len({id(frame.video) for frame in filled}) > 1 or len(skeletons) > 1:
            raise InputError(
                f"{path} has the poses of several videos or skeletons. Export an analysis file "
                "for each camera's video."
            )
        frames: dict[int, list[np.ndarray]] = {}
        for frame in filled:
            kept = [*frame.user_instances, *frame.unused_predictions]
            frames.setdefault(int(frame.frame_idx), []).extend(map(_pose, kept))
        skeleton = filled[0][0].skeleton if filled else labels.skeletons[0]
        layout = Layout.listed(skeleton.node_names, skeleton.edge_inds)
        poses = Poses2D.of_frames(path, frames, layout)
    poses.complete = False
    return poses
