"""The human layouts of the 3D data sets, and of OpenPose."""

from itertools import chain

from mmpose_sfda.errors import check_choice
from mmpose_sfda.skeletons.layout import Layout

_LIMBS = "*_shoulder-*_elbow-*_wrist *_hip-*_knee-*_ankle"

COCO17 = Layout.of(
    "coco17",
    "nose *_eye *_ear *_shoulder *_elbow *_wrist *_hip *_knee *_ankle",
    f"nose-*_eye-*_ear left_shoulder-right_shoulder left_hip-right_hip *_shoulder-*_hip {_LIMBS}",
)
PANOPTIC15 = Layout.of(
    "panoptic15",
    "neck nose mid_hip left_shoulder left_elbow left_wrist left_hip left_knee left_ankle "
    "right_shoulder right_elbow right_wrist right_hip right_knee right_ankle",
    f"nose-neck-mid_hip-*_hip neck-*_shoulder {_LIMBS}",
)
_OPENPOSE = "nose neck right_shoulder right_elbow right_wrist left_shoulder left_elbow left_wrist"
_LEGS = "right_hip right_knee right_ankle left_hip left_knee left_ankle"
_FACE = "right_eye left_eye right_ear left_ear"
_FEET = "left_big_toe left_small_toe left_heel right_big_toe right_small_toe right_heel"
BODY25 = Layout.of(
    "body25",
    f"{_OPENPOSE} mid_hip {_LEGS} {_FACE} {_FEET}",
    "neck-nose-*_eye-*_ear neck-mid_hip-*_hip neck-*_shoulder "
    f"*_heel-*_ankle-*_big_toe-*_small_toe {_LIMBS}",
)
BODY25B = Layout.of(
    "body25b",
    f"{' '.join(COCO17.keypoints)} upper_neck head_top {_FEET}",
    "nose-*_eye-*_ear head_top-upper_neck-*_shoulder-*_hip left_hip-right_hip "
    f"*_heel-*_ankle-*_big_toe-*_small_toe {_LIMBS}",
)
OPENPOSE18 = Layout.of(
    "openpose18",
    f"{_OPENPOSE} {_LEGS} {_FACE}",
    f"neck-nose-*_eye-*_ear *_hip-neck-*_shoulder {_LIMBS}",
)
# Campus and Shelf. Their `head_bottom` lies above other layouts' `neck`.
SHELF14 = Layout.of(
    "shelf14",
    "right_ankle right_knee right_hip left_hip left_knee left_ankle right_wrist right_elbow "
    "right_shoulder left_shoulder left_elbow left_wrist head_bottom head_top",
    f"head_top-head_bottom-*_shoulder-*_hip left_hip-right_hip {_LIMBS}",
)
_FINGERS = "thumb", "forefinger", "middle_finger", "ring_finger", "pinky_finger"
LAYOUTS = {each.name: each for each in (COCO17, PANOPTIC15, SHELF14, BODY25, BODY25B, OPENPOSE18)}


def hand_layout(side: str) -> Layout:
    """The 21 keypoints of the `left` or `right` hand, with COCO-WholeBody's names."""
    root = f"{side}_hand_root"
    fingers = [[f"{side}_{finger}{n}" for n in range(1, 5)] for finger in _FINGERS]
    return Layout.of(
        f"{side} hand",
        " ".join([root, *chain(*fingers)]),
        " ".join("-".join([root, *finger]) for finger in fingers),
    )


def face_layout(count: int) -> Layout:
    """A face's numbered landmarks, with COCO-WholeBody's names."""
    return Layout("face", tuple(f"face-{n}" for n in range(count)), ())


def layout_named(layout: str | list[str] | dict[str, str]) -> Layout:
    """A config's layout: a name in `LAYOUTS`, keypoints, or `Layout.of`'s arguments."""
    if not isinstance(layout, str):
        return Layout.of(**layout) if isinstance(layout, dict) else Layout.listed(layout)
    check_choice("layout", layout, LAYOUTS)
    return LAYOUTS[layout]
