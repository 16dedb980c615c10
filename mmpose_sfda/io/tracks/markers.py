"""Motion capture's marker files: TRC for OpenSim, and C3D."""

import warnings
from itertools import batched
from pathlib import Path

import c3d
import numpy as np

from mmpose_sfda.geometry.gaps import fill_gaps
from mmpose_sfda.io.files import atomic
from mmpose_sfda.io.tracks.table import TRACK_FORMATS, Track, TrackFormat, labels
from mmpose_sfda.skeletons.markers import MarkerSet, marker_set

_C3D_LABELS, _C3D_LABEL_BYTES = 255, 100  # in one parameter, which holds under 32 KiB


def _markers(track: Track) -> tuple[MarkerSet, np.ndarray]:
    """The track's marker set, and the markers' (T, M, 3) positions."""
    markers = marker_set(track.keypoints)
    first, second = np.array(markers.sources).T
    return markers, (track.joints[:, first] + track.joints[:, second]) / 2


def write_trc(path: Path, track: Track) -> None:
    """Markers in metres with y up, as OpenSim expects.

    The gaps in Pose2Sim's markers are filled. A single NaN in a marker makes OpenSim's Scale tool
    leave that marker's segments at the generic model's size, and still report success.
    """
    markers, points = _markers(track)
    fill_gaps(points, markers.links)
    names, count, rate = labels(markers.names), len(track.frames), f"{track.fps:.9g}"
    original = "OrigDataRate", "OrigDataStartFrame", "OrigNumFrames"
    header: list[list[object]] = [
        ["PathFileType", 4, "(X/Y/Z)", path.name],
        ["DataRate", "CameraRate", "NumFrames", "NumMarkers", "Units", *original],
        [rate, rate, count, len(names), "m", rate, track.frames.start + 1, count],
        ["Frame#", "Time", *(cell for name in names for cell in (name, "", ""))],
        ["", "", *(f"{axis}{n + 1}" for n in range(len(names)) for axis in "XYZ")],
        [],
    ]
    row = "%d\t%.6f" + "\t%.5f" * (3 * len(names)) + "\n"
    points = (points[..., [0, 2, 1]] * np.float32([1e-3, 1e-3, -1e-3])).reshape(count, -1)
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines("\t".join(map(str, line)) + "\n" for line in header)
        for number, xyz in zip(track.frames, points):
            line = row % (number + 1, track.time_of(number), *xyz.tolist())
            file.write(line.replace("nan", "NaN"))


def write_c3d(path: Path, track: Track) -> None:
    """Markers in millimetres with z up. Those that were not seen are marked as invalid."""
    markers, points = _markers(track)
    writer = c3d.Writer(point_rate=track.fps, point_units="mm")
    writer.set_screen_axis("+X", "+Z")
    # Readers disagree on frame numbers past 16 bits, unless the first is 1.
    first = track.frames.start + 1
    writer.set_start_frame(first if track.frames.stop < 2**16 - 1 else 1)
    writer.trial_group.add_str(
        "FIRST_FRAME", "Its number in the TRC file", str(first), len(str(first))
    )
    plain = (name.encode("ascii", "backslashreplace").decode() for name in markers.names)
    names = labels(name[:_C3D_LABEL_BYTES] for name in plain)
    for index, some in enumerate(batched(names, _C3D_LABELS, strict=False)):
        text, width = writer.pack_labels(some)
        writer.point_group.add_str(
            f"LABELS{index + 1 if index else ''}", "", text, width, len(some)
        )
    described = min(len(names), _C3D_LABELS)
    writer.point_group.add_str("DESCRIPTIONS", "", " " * described, 1, described)
    rows = np.zeros((*points.shape[:2], 5), np.float32)  # x, y, z, residual and cameras
    rows[..., :3], rows[..., 3] = np.nan_to_num(points), np.where(np.isnan(points[..., 0]), -1, 0)
    frames = np.empty((len(rows), 2), object)
    frames[:, 0], frames[:, 1] = list(rows), [np.zeros((0, 0))] * len(rows)
    writer.add_frames(frames)
    with atomic(path) as scratch, scratch.open("wb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # that there are no analog channels
        writer.write(file)


TRACK_FORMATS["TRC"] = TrackFormat(".trc", write_trc, needs_fps=True)
TRACK_FORMATS["C3D"] = TrackFormat(".c3d", write_c3d, needs_fps=True)
