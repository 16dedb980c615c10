"""Files that hold one body's 3D track, in other tools' formats."""

from mmpose_sfda.io.tracks import anipose, markers  # noqa: F401 (they register their formats)
from mmpose_sfda.io.tracks.table import TRACK_FORMATS, Track, TrackFormat

__all__ = ["TRACK_FORMATS", "Track", "TrackFormat"]
