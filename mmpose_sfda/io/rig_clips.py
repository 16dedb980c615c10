"""Places the videos and images that `adapt` reads in a rig: by camera, and in time."""

from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmpose_sfda.errors import check_version
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.geometry.clocks import Clock
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.calibration import read_calibration
from mmpose_sfda.io.calibration.opencv import write_opencv_cameras
from mmpose_sfda.io.camera_footage import CameraFootage
from mmpose_sfda.io.files import read_json, write_json
from mmpose_sfda.io.footage import Footage
from mmpose_sfda.io.instances import Instances
from mmpose_sfda.io.sampling import whole_groups

FORMAT_VERSION = 2
_CAMERAS = "cameras.yml"


class RigClips(NamedTuple):
    """For each clip (a video or an image), the camera that recorded it and when it starts.

    A moment is a frame number on the clock that the cameras share, so frames of one moment show
    the same scene.

    Attributes:
        rig: The cameras.
        views: (clips,) the index of each clip's camera in `rig`, or -1 if it has none.
        starts: (clips,) the moment of each clip's frame 0; with `clocks`, its camera's number.
        clocks: Each camera's, which turns its own numbers into moments. Version 1 had none.
    """

    rig: Rig
    views: np.ndarray
    starts: np.ndarray
    clocks: tuple[Clock, ...] = ()

    @classmethod
    def of(
        cls,
        rig: Rig,
        cameras: Mapping[str, CameraFootage],
        offsets: Mapping[str, int],
        footage: Footage,
    ) -> RigClips:
        """Find each camera's video or images among the clips of `footage`."""
        places = {
            path.resolve(): (view, number - offsets.get(name, 0))
            for view, name in enumerate(rig.names)
            for number, path in (cameras[name].images or {0: cameras[name].path}).items()
        }
        found = [places.get(clip.path.resolve(), (-1, 0)) for clip in footage.clips]
        return cls(rig, *np.array(found).T)

    def moments(self, rows: np.ndarray) -> np.ndarray:
        """The moment of each row of an `Instances`.

        A row of no camera gets one to itself, as does a fast camera's frame between two moments.
        """
        views, frames = self.views[rows["clip"]], self.starts[rows["clip"]] + rows["frame"]
        moments, placed = frames.copy(), views >= 0
        for view, clock in enumerate(self.clocks):
            own = views == view
            moments[own] = np.floor(clock.moments(frames[own]) + 0.5)
            if clock.rate > 1 or clock.drops:
                placed[own] = clock.nearest(moments[own]) == frames[own]
        return np.where(placed, moments, moments.max(initial=0) + 1 + np.arange(len(rows)))

    def some(self, instances: Instances, count: int) -> Instances:
        """An even sample of about `count` instances, with all or none of each moment's."""
        chosen = whole_groups(self.moments(instances.rows), count)
        return Instances(instances.footage, instances.rows[chosen])

    def write(self, path: Path) -> None:
        """Save as a JSON file, with the cameras in `cameras.yml` beside it."""
        write_opencv_cameras(path.with_name(_CAMERAS), self.rig)
        numbers = dict(views=self.views.tolist(), starts=self.starts.tolist())
        clocks = [astuple(clock) for clock in self.clocks]
        write_json(path, dict(version=FORMAT_VERSION, **numbers, clocks=clocks))

    @classmethod
    def read(cls, path: Path) -> RigClips:
        """Load the files that `write` saved."""
        with parsing(path, "`views` and `starts`", "Adapt into a new folder."):
            stored = read_json(path)
            check_version(stored["version"], FORMAT_VERSION, path)
            rig = read_calibration(path.with_name(_CAMERAS), "mm", "z").rig
            clocks = tuple(
                Clock(float(offset), float(rate), tuple((int(at), int(n)) for at, n in drops))
                for offset, rate, drops in stored.get("clocks", ())
            )
            return cls(rig, np.array(stored["views"], int), np.array(stored["starts"], int), clocks)
