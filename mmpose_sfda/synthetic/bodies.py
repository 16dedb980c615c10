"""Articulated bodies and their random poses, in millimetres: x forward, y left, z up."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation


class Bone(NamedTuple):
    """A capsule from `parent` to `joint`. A `*` in a name makes a left and a right one."""

    joint: str
    parent: str
    offset: tuple[float, float, float]  # at rest; y is mirrored on the right
    radius: float
    pitch: tuple[float, float] = (0, 0)  # degrees about y; positive swings a leg back
    roll: tuple[float, float] = (0, 0)  # degrees about x; positive lifts a limb outwards
    twist: tuple[float, float] | None = None  # degrees about z, either way alike


def _sides(bone: Bone) -> list[Bone]:
    if "*" not in bone.joint:
        return [bone]
    x, y, z = bone.offset
    right = bone._replace(offset=(x, -y, z), roll=(-bone.roll[1], -bone.roll[0]))
    return [
        each._replace(joint=bone.joint.replace("*", side), parent=bone.parent.replace("*", side))
        for side, each in (("left", bone), ("right", right))
    ]


@dataclass(frozen=True)
class Body:
    """A tree of bones. Joint 0 is the root, and joint i + 1 ends bone i."""

    bones: tuple[Bone, ...]
    root_height: float

    @classmethod
    def of(cls, root_height: float, *bones: Bone) -> Body:
        """From bones that may stand for both sides."""
        return cls(tuple(each for bone in bones for each in _sides(bone)), root_height)

    @property
    def joints(self) -> list[str]:
        """The joints' names."""
        return [self.bones[0].parent, *(bone.joint for bone in self.bones)]

    def indices(self, names: tuple[str, ...]) -> list[int]:
        """Where each of `names` stands among the joints."""
        return [self.joints.index(name) for name in names]

    def poses(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, J, 3) random poses that face along x, above the origin."""
        root = self.joints[0]
        places = {root: np.tile([0.0, 0.0, self.root_height], (count, 1))}
        turns = {root: Rotation.identity(count)}
        for bone in self.bones:
            angles = np.stack([rng.uniform(*span, count) for span in (bone.roll, bone.pitch)], 1)
            turn = turns[bone.parent] * Rotation.from_euler("xy", angles, degrees=True)
            if bone.twist:
                turn *= Rotation.from_euler("z", rng.uniform(*bone.twist, (count, 1)), degrees=True)
            length = rng.uniform(0.9, 1.1, (count, 1))
            places[bone.joint] = places[bone.parent] + turn.apply(bone.offset) * length
            turns[bone.joint] = turn
        return np.stack(list(places.values()), axis=1)


QUADRUPED = Body.of(
    900,
    Bone("withers", "hip", (850, 0, 30), 170, (-8, 8)),
    Bone("head", "withers", (330, 0, 330), 85, (-20, 50)),
    Bone("chin", "head", (260, 0, -130), 80, (-30, 10)),
    Bone("*_eye", "head", (70, 75, 20), 32),
    Bone("tail", "hip", (-480, 0, -100), 28, (-40, 50)),
    Bone("*_shoulder", "withers", (0, 110, -20), 90),
    Bone("*_front_elbow", "*_shoulder", (0, 10, -250), 75, (-15, 15)),
    Bone("*_front_knee", "*_front_elbow", (0, 0, -320), 52, (-45, 25)),
    Bone("*_front_hoof", "*_front_knee", (0, 0, -320), 38, (0, 60)),
    Bone("*_back_elbow", "hip", (20, 120, -240), 100, (-15, 15)),
    Bone("*_back_knee", "*_back_elbow", (0, 0, -330), 58, (-15, 45)),
    Bone("*_back_hoof", "*_back_knee", (0, 0, -330), 38, (-50, 0)),
)

HUMAN = Body.of(
    930,
    Bone("neck", "mid_hip", (0, 0, 520), 135, (-5, 25), (-10, 10)),
    Bone("head_bottom", "neck", (10, 0, 80), 50, (-10, 15)),
    Bone("head_top", "head_bottom", (0, 0, 210), 90, (-10, 15)),
    Bone("nose", "head_bottom", (115, 0, 90), 30),
    Bone("*_shoulder", "neck", (0, 190, 0), 60),
    Bone("*_elbow", "*_shoulder", (0, 0, -300), 55, (-70, 35), (5, 75)),
    Bone("*_wrist", "*_elbow", (0, 0, -280), 45, (-100, 0)),
    Bone("*_hip", "mid_hip", (0, 105, 0), 90),
    Bone("*_knee", "*_hip", (0, 0, -440), 75, (-45, 20), (0, 20)),
    Bone("*_ankle", "*_knee", (0, 0, -430), 58, (0, 50)),
)

# It has no flesh, but a face and feet, as 2D models do, and bends as far as people at work.
AGILE_HUMAN = Body.of(
    930,
    Bone("neck", "mid_hip", (0, 0, 530), 0, (-10, 35), (-15, 15)),
    Bone("head_bottom", "neck", (10, 0, 70), 0, (-15, 25), (-10, 10), (-45, 45)),
    Bone("head_top", "head_bottom", (0, 0, 220), 0, (-20, 25), (-10, 10)),
    Bone("nose", "head_top", (120, 0, -140), 0),
    Bone("*_eye", "head_top", (100, 32, -100), 0),
    Bone("*_ear", "head_top", (10, 78, -115), 0),
    Bone("*_shoulder", "neck", (0, 170, 0), 0, (-5, 5), (-8, 8), (-20, 20)),
    Bone("*_elbow", "*_shoulder", (0, 0, -290), 0, (-80, 35), (0, 60), (-50, 50)),
    Bone("*_wrist", "*_elbow", (0, 0, -260), 0, (-135, 0)),
    Bone("*_hip", "mid_hip", (0, 105, 0), 0, (0, 0), (-4, 4), (-10, 10)),
    Bone("*_knee", "*_hip", (0, 0, -420), 0, (-60, 25), (-5, 20), (-20, 20)),
    Bone("*_ankle", "*_knee", (0, 0, -410), 0, (0, 70)),
    Bone("*_heel", "*_ankle", (-40, 0, -45), 0, (-20, 20), (0, 0), (-20, 20)),
    Bone("*_big_toe", "*_heel", (200, -5, -5), 0),
    Bone("*_small_toe", "*_heel", (170, 55, -5), 0),
)
