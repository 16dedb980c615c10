"""Faults of a rig that its views cannot reveal by disagreeing: its unit, axes and image sizes."""

from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor

from mmpose_sfda.geometry.cameras import Camera, Rig
from mmpose_sfda.io.calibration import Calibration
from mmpose_sfda.io.calibration.world import UNITS, UP_AXES
from mmpose_sfda.multiview.rooms import focus, sees, shared_space
from mmpose_sfda.rig.diagnosis.corrections import inversions
from mmpose_sfda.rig.diagnosis.diagnosis import Fault
from mmpose_sfda.skeletons.convert import convert
from mmpose_sfda.skeletons.names import canonical, is_human

_TORSO, _TORSOS = 500.0, (170.0, 900.0)  # millimetres from hips to neck: an adult's, and anyone's
_RIGS = 30.0, 300_000.0  # millimetres between the farthest two cameras


def size_faults(rig: Rig, sizes: Mapping[str, tuple[int, int]]) -> tuple[list[Fault], Rig]:
    """Cameras whose footage has another size than was calibrated. Also the rig, scaled to fit."""
    faults, cameras = [], {name: rig.cameras.take(view) for view, name in enumerate(rig.names)}
    for name, size in sizes.items():
        expected = cameras[name].size
        zoom, turned = (torch.tensor(each) / expected for each in (size, size[::-1]))
        facts = "Camera {} was calibrated at {:.0f}x{:.0f}, but its footage is {}x{}".format(
            name, *expected, *size
        )
        if (zoom - 1).abs().max() < 0.01:  # such as 1080 rows padded to 1088
            continue
        if abs(zoom[0] / zoom[1] - 1) < 0.01:
            cameras[name] = cameras[name].resized(zoom)
            faults.append(
                Fault(
                    "rescaled",
                    (name,),
                    f"{facts}: it was resized. Its camera matrix is scaled to fit.",
                )
            )
        elif abs(turned[0] / turned[1] - 1) < 0.01:
            faults.append(Fault("rotated", (name,), f"{facts}: it is rotated. Turn it back."))
        else:
            faults.append(
                Fault(
                    "resized",
                    (name,),
                    f"{facts}: it was cropped or resized. Use the original footage.",
                )
            )
    return faults, Rig.of(cameras)


def _converging(cameras: Camera) -> float:
    """The share of the cameras that see the point that they all aim nearest to."""
    return float(sees(cameras, focus(cameras)[None]).float().mean())


def _plausibility(cameras: Camera) -> float:
    """From 0 to 1. Real cameras look at one place, and mostly have their tops the same way."""
    return _converging(cameras) * (1 + float(cameras.rotation[:, 1].mean(dim=0).norm())) / 2


def layout_faults(rig: Rig) -> Iterator[Fault]:
    """What the calibration alone shows of its extrinsics."""
    how, best = max(inversions(rig.cameras), key=lambda each: _plausibility(each[1]))
    if _plausibility(best) > max(0.85, _plausibility(rig.cameras) + 0.25):
        message = (
            f"The cameras point oddly. Their extrinsics seem inverted: {how}. Correct the "
            "calibration."
        )
        yield Fault("inverted", rig.names, message)
    elif not len(shared_space(rig.cameras)[0]):
        message = (
            "The cameras share no view. Their extrinsics may be inverted, or from different "
            "calibrations."
        )
        yield Fault("unexplained", rig.names, message)


def world_faults(
    calibration: Calibration, cameras: Camera, joints: Tensor | None, names: Sequence[str]
) -> Iterator[Fault]:
    """What the rig's size, and any (N, K, 3) `joints` of people, show of its unit and up axis."""
    everyone, units = calibration.rig.names, calibration.units
    torsos = torch.zeros(0, 3)
    if joints is not None and is_human(names):
        ends = convert(joints, [canonical(name) for name in names], ["mid_hip", "neck"])
        torsos = (ends[:, 1] - ends[:, 0])[ends.isfinite().all(dim=-1).all(dim=-1)]
    if len(torsos):
        length = float(torsos.norm(dim=-1).median())
        if not _TORSOS[0] < length < _TORSOS[1]:
            unit = UNITS[units] * _TORSO / length
            likely = min(UNITS, key=lambda each: max(UNITS[each] / unit, unit / UNITS[each]))
            cure = (
                f"Give --units={likely}."
                if _TORSOS[0] < length * UNITS[likely] / UNITS[units] < _TORSOS[1]
                else f"No unit explains that, as an adult's is about {_TORSO:.0f} mm. Calibrate "
                "with the board's true size."
            )
            message = (
                f"The unit seems wrong: read in {units}, a person's torso is {length:.4g} mm "
                f"long. {cure}"
            )
            yield Fault("unit", everyone, message)
        # People may lie down and cameras may be tilted, so it takes both to tell.
        upright = torch.nn.functional.normalize(torsos, dim=-1).mean(dim=0)
        tops = -cameras.rotation[:, 1].mean(dim=0)
        if upright[2] < 0.5 and upright @ tops > 0.5:
            own = UP_AXES[calibration.up].T @ upright.numpy()
            likely = max(UP_AXES, key=lambda axis: UP_AXES[axis][2] @ own)
            yield Fault(
                "up",
                everyone,
                f"People do not stand upright with {calibration.up} as up. Give --up={likely}.",
            )
    elif not _RIGS[0] < (apart := float(torch.pdist(cameras.position).max())) < _RIGS[1]:
        message = (
            f"The unit seems wrong: read in {units}, the cameras are at most {apart:.4g} mm "
            "apart. Give --units."
        )
        yield Fault("unit", everyone, message)
