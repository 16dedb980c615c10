import numpy as np
import pytest

from mmpose_sfda.adaptation.pck import GroupPCK


def sample(errors, category=1, labelled=(1, 1, 1, 1)):
    """A crop 128 wide, so that 5% is 6.4 pixels and a heatmap cell is 2."""
    truth = np.full((1, 4, 2), 64.0)
    predicted = truth + np.c_[errors, np.zeros(4)]
    return dict(
        gt_instances=dict(keypoints=truth, keypoints_visible=np.array([labelled])),
        pred_instances=dict(keypoints=predicted),
        input_center=np.array([64.0, 64]),
        input_scale=np.array([128.0, 128]),
        category_id=np.array(category),
    )


def evaluate(samples, **options):
    metric = GroupPCK(**options)
    names = ["left_eye", "right_eye", "hip", "tail"]
    metric.dataset_meta = dict(keypoint_id2name=dict(enumerate(names)))
    metric.process(None, samples)
    return metric.evaluate(len(samples))


def test_keypoints_then_groups_then_species():
    samples = [
        sample([0, 9, 6.3, 9]),
        sample([9, 0, 6.5, 9], labelled=(1, 0, 1, 1)),
        sample([0, 0, 0, 9], category=3),
    ]
    options = dict(groups=dict(Eye="eye", Hip="hip"), species=dict(dog=1, sheep=3))
    found = evaluate(samples, **options)
    assert [found[f"dog/{name}"] for name in ("Eye", "Hip", "Avg")] == pytest.approx(
        [25, 50, 100 / 3]
    )
    assert found["sheep/Avg"] == 100 and found["PCK"] == pytest.approx(200 / 3)
    assert evaluate(samples, average_all=True, **options)["sheep/Avg"] == 75


def test_the_papers_figure_rounds_to_cells():
    # 6.9 pixels round to 3 cells, under 3.2; 7.1 round to 4.
    found = evaluate([sample([6.9, 7.1, 0, 0])], heatmap_size=(64, 64))
    assert found == {"PCK": 50, "cells/PCK": 75}
