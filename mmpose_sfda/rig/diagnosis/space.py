"""Where a rig's cameras look, whatever their lenses, and what that alone shows to be wrong."""

from collections.abc import Iterator
from itertools import combinations

import torch

from mmpose_sfda.geometry.cameras import Camera, Rig
from mmpose_sfda.multiview.rooms import aim, seen_space, sees
from mmpose_sfda.rig.diagnosis.corrections import inversions
from mmpose_sfda.rig.diagnosis.diagnosis import Fault

_SAME_PLACE = 1e-4  # of the rig's width


def twin_faults(rig: Rig) -> Iterator[Fault]:
    """Cameras in one place. One is a copy of the other, and the two give no depth."""
    apart = torch.pdist(rig.cameras.position)
    for names, distance in zip(combinations(rig.names, 2), apart):
        if distance <= _SAME_PLACE * apart.max():
            message = (
                "Cameras {} and {} are in the same place, so one's calibration seems to be a copy "
                "of the other's. Calibrate again."
            )
            yield Fault("twins", names, message.format(*names))


def _plausibility(cameras: Camera) -> float:
    """From 0 to 1. Real cameras look at one place, and mostly have their tops the same way."""
    converging = float(sees(cameras, aim(cameras)[None]).float().mean())
    return converging * (1 + float(cameras.rotation[:, 1].mean(dim=0).norm())) / 2


def layout_faults(rig: Rig) -> Iterator[Fault]:
    """What the calibration alone shows of its extrinsics."""
    how, best = max(inversions(rig.cameras), key=lambda each: _plausibility(each[1]))
    if _plausibility(best) > max(0.85, _plausibility(rig.cameras) + 0.25):
        message = (
            f"The cameras point oddly. Their extrinsics seem inverted: {how}. Correct the "
            "calibration."
        )
        yield Fault("inverted", rig.names, message)
    elif not len(seen_space(rig.cameras)[0]):
        message = (
            "The cameras share no view. Their extrinsics may be inverted, or from different "
            "calibrations."
        )
        yield Fault("unexplained", rig.names, message)
