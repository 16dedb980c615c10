import random
import runpy

import pytest

from mmpose_sfda.compat.shipped import MMPOSE_FILES
from mmpose_sfda.skeletons.names import canonical, match_names, mirror_order

PARTS = ["ankle", "knee", "hip", "wrist", "elbow", "shoulder", "ear", "eye", "front paw", "wing"]
BODY = [(side, part) for part in PARTS for side in ("left", "right")]
SPELLINGS = [
    lambda side, part: side[0].upper() + part,
    lambda side, part: side[0] + part.replace(" ", ""),
    lambda side, part: (side[0] + part).upper(),
    lambda side, part: side + part,
    lambda side, part: part + side,
    lambda side, part: part + side[0].upper(),
    lambda side, part: f"{part.title()} ({side[0].upper()})",
    lambda side, part: f"{side[0]}.{part}",
    lambda side, part: f" {side.upper()}-{part} ",
    lambda side, part: part.replace(" ", f" {side} ") if " " in part else f"{part}_{side}",
]


@pytest.mark.parametrize("spell", SPELLINGS)
def test_any_way_of_writing_the_side_matches(spell):
    shuffled = random.Random(0).sample(BODY, len(BODY))
    ours = [f"{side}_{part.replace(' ', '_')}" for side, part in BODY]
    theirs = [spell(*each) for each in shuffled]
    assert match_names(ours, theirs) == [shuffled.index(each) for each in BODY]
    assert all(shuffled[n][1] == each[1] for n, each in zip(mirror_order(theirs), shuffled))
    assert all(shuffled[n][0] != each[0] for n, each in zip(mirror_order(theirs), shuffled))


def test_short_forms_match_and_other_words_do_not():
    ours = ["right_ankle", "left_shoulder", "head_top", "L_F_Paw", "foreleg_left_1"]
    assert match_names(ours, ["forelegL1", "front_left_paw", "TopHead", "lsho", "Rank"]) == [
        *range(4, -1, -1)
    ]
    words = ["root", "rear", "leg", "lip", "rump", "tail", "heel", "collar"]
    assert [canonical(word) for word in words] == words
    ours = ["right_ear", "left_knee", "p_1_12", "q_1_2", "neck"]
    assert match_names(ours, ["rear", "knee", "p_11_2", "q_2_1", "upper_neck"]) == [None] * 5
    assert match_names(["left_eye", "nose"], ["LEye", "eye_l", "Nose", "nose"]) == [None, 3]


@pytest.mark.parametrize("name", ["coco_wholebody", "ak", "animalpose", "halpe", "locust", "fly"])
def test_mmposes_layouts_keep_their_keypoints_apart_and_their_twins(name):
    layout = runpy.run_path(str(MMPOSE_FILES / f"configs/_base_/datasets/{name}.py"))
    keypoints = list(layout["dataset_info"]["keypoint_info"].values())
    names = [each["name"] for each in keypoints]
    glued = [each.replace("_", "").replace("-", "").lower() for each in names[::-1]]
    found = match_names(names, glued)
    assert all(index in (None, len(names) - 1 - own) for own, index in enumerate(found))
    assert found.count(None) == 0
    twins = [(n, twin) for n, twin in enumerate(mirror_order(names)) if twin != n]
    assert twins and all(keypoints[n]["swap"] in (names[twin], "") for n, twin in twins)
