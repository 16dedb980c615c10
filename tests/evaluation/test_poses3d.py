import json

import numpy as np
import pytest
import torch

from mmpose_sfda.papers.voxelpose_da.datasets.campus_shelf import read_actors
from mmpose_sfda.rig.metrics import PCP3D, Pose3DAP
from mmpose_sfda.skeletons.convert import convert
from mmpose_sfda.skeletons.humans import SHELF14
from mmpose_sfda.synthetic.bodies import HUMAN

POSE = HUMAN.poses(1, np.random.default_rng(0))[0, HUMAN.indices(SHELF14.keypoints)]
ABSENT = np.full_like(POSE, np.nan)


def evaluate(metric, frames):
    """Each frame is (predictions, labels), or (predictions, labels, scores)."""
    for predicted, truth, *scores in frames:
        people = dict(
            keypoints=torch.tensor(np.reshape(predicted, (-1, 14, 3))),
            scores=torch.tensor(scores[0] if scores else [1.0] * len(predicted)),
        )
        sample = dict(pred_instances=people, poses=torch.tensor(np.array(truth)))
        metric.process(None, [dict(sample, pred_layout=SHELF14, layout=SHELF14)])
    return metric.evaluate(len(frames))


def test_pcp_by_hand():
    def wrist_off(lengths):
        moved = POSE.copy()
        moved[6, 0] += lengths * np.linalg.norm(POSE[6] - POSE[7])
        return moved

    found = evaluate(
        PCP3D(),
        [
            ([POSE + 5000, wrist_off(0.99)], [POSE, ABSENT]),  # half a length on average: right
            ([wrist_off(1.01)], [POSE, ABSENT]),
            ([], [ABSENT, POSE]),
            ([POSE], [ABSENT, POSE]),
        ],
    )
    assert (found["actor1"], found["actor2"], found["PCP3D"]) == (95, 50, 72.5)
    assert (found["Lower arms"], found["Head"]) == (62.5, 75)
    assert (found["recall"], found["people_per_frame"]) == (75, 1)


def test_pcp_of_a_published_result_on_shelf(real_data):
    stored = json.loads((real_data / "shelf/peer_result_mm.json").read_text())
    truth = read_actors(real_data / "shelf/actorsGT.mat", range(300, 601))
    found = evaluate(PCP3D(), [(stored[str(300 + n)], poses) for n, poses in enumerate(truth)])
    figures = [round(found[key], 2) for key in ("actor1", "actor2", "actor3", "PCP3D")]
    assert figures == [99.75, 91.35, 97.70, 96.27]


def test_ap_by_hand():
    x = np.array([1.0, 0, 0])
    other = POSE + 3000
    # By score: a hit at 10 mm, the same person again, and a hit at 60 mm. One person is missed.
    frames = [
        ([other + 60 * x, POSE + 10 * x, POSE], [POSE, other], [0.5, 0.9, 0.8]),
        ([], [POSE, ABSENT]),
    ]
    found = evaluate(Pose3DAP(), frames)
    assert [found[k] for k in ("AP25", "recall50", "AP75", "recall")] == pytest.approx(
        [100 / 3, 100 / 3, 100 * (1 + 2 / 3) / 3, 200 / 3]
    )
    assert found["MPJPE"] == pytest.approx(35)
    assert evaluate(Pose3DAP(), [([], [POSE])])["AP150"] == 0


@pytest.mark.parametrize(
    ("rule", "ears", "bottom", "top"),
    [
        ("campus", True, (0, 0, 100), (0, 0, 300)),
        ("campus", False, (40, 0, 80), (120, 0, 240)),
        ("shelf", True, (30, 0, 85), (45, 0, 255)),
    ],
)
def test_the_head_rules_by_hand(rule, ears, bottom, top):
    joints = dict(left_shoulder=(0, 200, 0), right_shoulder=(0, -200, 0), nose=(80, 0, 160))
    if ears:
        joints |= dict(left_ear=(0, 70, 200), right_ear=(0, -70, 200))
    wanted = ["head_bottom", "head_top", "neck", "left_knee"]
    found = convert(torch.tensor(list(joints.values())).float(), list(joints), wanted, rule)
    assert found[:3].tolist() == [list(bottom), list(top), [0, 0, 0]] and found[3].isnan().all()
