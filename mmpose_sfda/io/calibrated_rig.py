"""The calibration that `rig calibrate` writes: Pose2Sim's TOML, with each camera's clock."""

import json
import math
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from mmpose_sfda.geometry.cameras import Camera, Rig
from mmpose_sfda.geometry.clocks import Clock
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.files import write_text
from mmpose_sfda.io.timeline import MAX_FRAMES

_OFFSET, _RATE, _DROPS = "frame_offset", "frame_rate_ratio", "dropped_frames"
_MOST_RATIO, _MOST_DROPS = 100, 1000


def _entries(name: str, camera: Camera, clock: Clock) -> dict[str, Any]:
    def listed(values: Any) -> list:
        return np.round(np.array(np.asarray(values).tolist()), 9).tolist()

    terms = next(count for count in (4, 5, 8) if not camera.distortion[count:].any())
    return {
        "name": name,
        "size": camera.size.round().tolist(),
        "matrix": listed(camera.matrix),
        "distortions": listed(camera.distortion[:terms]),
        "rotation": listed(Rotation.from_matrix(camera.rotation.double().numpy()).as_rotvec()),
        "translation": listed(camera.translation / 1000),
        "fisheye": bool(camera.fisheye),
        _OFFSET: float(clock.offset),
        _RATE: float(clock.rate),
        _DROPS: clock.drops,
    }


def write_calibrated_rig(path: Path, rig: Rig, clocks: Sequence[Clock], error: float) -> None:
    """Save a rig in metres with z up, and with its median reprojection `error` in pixels."""
    sections = [
        (name, _entries(name, rig.cameras.take(view), clock))
        for view, (name, clock) in enumerate(zip(rig.names, clocks))
    ]
    if "metadata" not in rig.names:  # a section's name may stand only once
        sections.append(("metadata", dict(adjusted=True, error=round(error, 3))))
    lines = []
    for name, entries in sections:
        bare = name.isascii() and name.replace("_", "").replace("-", "").isalnum()
        lines += [f"[{name if bare else _toml(name)}]"]
        lines += [*(f"{key} = {_toml(value)}" for key, value in entries.items()), ""]
    write_text(path, "\n".join(lines))


def _toml(value: Any) -> str:
    """Strings, finite numbers, truth values and lists are spelled in TOML as in JSON."""
    return json.dumps(value, ensure_ascii=False, allow_nan=False).replace("\x7f", "\\u007f")


def _clock(entry: dict[str, Any]) -> Clock:
    offset, rate = float(entry.get(_OFFSET, 0)), float(entry.get(_RATE, 1))
    drops = tuple(sorted((int(frame), int(count)) for frame, count in entry.get(_DROPS, ())))
    if not math.isfinite(offset) or abs(offset) + sum(abs(n) for _, n in drops) > MAX_FRAMES:
        raise ValueError(f"a camera is over {MAX_FRAMES:,} frames out of step")
    if not 1 / _MOST_RATIO <= rate <= _MOST_RATIO:
        raise ValueError(f"`{_RATE}` must be from {1 / _MOST_RATIO} to {_MOST_RATIO}, not {rate}")
    if len(drops) > _MOST_DROPS:
        raise ValueError(f"`{_DROPS}` has over {_MOST_DROPS} entries")
    return Clock(offset, rate, drops)


def read_clocks(path: str | Path) -> dict[str, Clock]:
    """The clocks in a calibration file, by camera. Other tools' files have none.

    Example:
        >>> read_clocks("calibrated/calibration.toml")["cam02"]
        Clock(offset=12.0, rate=1.0, drops=())
    """
    path = Path(path).expanduser()
    if path.suffix.lower() != ".toml" or not path.is_file():
        return {}
    expected = f"numbers for `{_OFFSET}` and `{_RATE}`, and pairs of them for `{_DROPS}`"
    with parsing(path, expected, "Correct them, or remove those lines."):
        sections = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return {
            str(entry.get("name", key)): _clock(entry)
            for key, entry in sections.items()
            if isinstance(entry, dict) and entry.keys() & {_OFFSET, _RATE, _DROPS}
        }
