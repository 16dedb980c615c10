"""Which camera took each clip of some footage, and when."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmpose_sfda.errors import check_version
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.calibration import read_calibration
from mmpose_sfda.io.calibration.opencv import write_opencv_cameras
from mmpose_sfda.io.files import read_json, write_json
from mmpose_sfda.io.footage import Footage
from mmpose_sfda.io.instances import Instances
from mmpose_sfda.io.sampling import whole_groups
from mmpose_sfda.io.takes import Pictures

FORMAT_VERSION = 1
_CAMERAS = "cameras.yml"


class RigClips(NamedTuple):
    """A rig, and two numbers for each clip."""

    rig: Rig
    views: np.ndarray  # its camera's place in the rig, or -1
    starts: np.ndarray  # the moment of its first frame

    @classmethod
    def of(
        cls,
        rig: Rig,
        pictures: Mapping[str, Pictures],
        offsets: Mapping[str, int],
        footage: Footage,
    ) -> RigClips:
        """From each camera's `pictures`, which are part of `footage`."""
        places = {
            path.resolve(): (view, number - offsets.get(name, 0))
            for view, name in enumerate(rig.names)
            for number, path in (pictures[name].images or {0: pictures[name].path}).items()
        }
        found = [places.get(clip.path.resolve(), (-1, 0)) for clip in footage.clips]
        return cls(rig, *np.array(found).T)

    def moments(self, rows: np.ndarray) -> np.ndarray:
        """For the rows of some `Instances`. Those of no camera each get a moment of their own."""
        moments = self.starts[rows["clip"]] + rows["frame"]
        alone = moments.max(initial=0) + 1 + np.arange(len(rows))
        return np.where(self.views[rows["clip"]] >= 0, moments, alone)

    def some(self, instances: Instances, count: int) -> Instances:
        """About `count` of the instances, in whole moments."""
        chosen = whole_groups(self.moments(instances.rows), count)
        return Instances(instances.footage, instances.rows[chosen])

    def write(self, path: Path) -> None:
        """To a JSON file, with the cameras in a file beside it."""
        write_opencv_cameras(path.with_name(_CAMERAS), self.rig)
        numbers = dict(views=self.views.tolist(), starts=self.starts.tolist())
        write_json(path, dict(version=FORMAT_VERSION, **numbers))

    @classmethod
    def read(cls, path: Path) -> RigClips:
        """What `write` wrote."""
        with parsing(path, "`views` and `starts`", "Adapt into a new folder."):
            stored = read_json(path)
            check_version(stored["version"], FORMAT_VERSION, path)
            rig = read_calibration(path.with_name(_CAMERAS), "mm", "z").rig
            return cls(rig, np.array(stored["views"], int), np.array(stored["starts"], int))
