"""Faults that the size of a camera's footage shows."""

from collections.abc import Mapping

import torch

from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.rig.diagnosis.diagnosis import Fault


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
