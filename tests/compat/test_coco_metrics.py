"""The stand-in for xtcocotools, on cases that can be worked by hand."""

import numpy as np
import pytest
from xtcocotools.coco import indexed
from xtcocotools.cocoeval import COCOeval

PARTS = ("foot", "face", "lefthand", "righthand")


def body(image, x=0.0, seen=2, **fields):
    parts = {f"{part}_kpts": [0, 0, 2] for part in PARTS}
    own = dict(image_id=image, category_id=1, bbox=[0, 0, 100, 100], keypoints=[x, 0, seen])
    return own | parts | fields


def stats(labels, results, task="keypoints", sigmas=(0.1,), crowding=None, **options):
    images = dict.fromkeys(each["image_id"] for each in labels)
    truth = indexed(
        dict(
            images=[dict(id=each, crowdIndex=(crowding or {}).get(each)) for each in images],
            annotations=[dict(dict(area=2500, id=n), **each) for n, each in enumerate(labels)],
            categories=[dict(id=1)],
        )
    )
    found = truth.loadRes([dict(dict(score=0.9), **each) for each in results])
    metric = COCOeval(truth, found, task, np.array(sigmas), **options)
    metric.evaluate(), metric.accumulate(), metric.summarize()
    return metric.stats


@pytest.mark.parametrize(("use_area", "expected"), [(True, 0.3), (False, 0.6)])
def test_the_area_sets_the_tolerance(use_area, expected):
    # OKS is exp(-100 / (0.08 area)): 0.607 for 2500, and 0.790 for 0.53 of the box.
    assert stats([body(1)], [body(1, x=10)], use_area=use_area)[0] == pytest.approx(expected)


def test_a_label_with_id_0_in_an_image_with_a_text_id_is_matched():
    assert stats([body("first")], [body("first")])[0] == pytest.approx(1)


def test_a_result_with_no_scored_keypoint_is_no_false_positive():
    results = [body(1, x=90, seen=0, score=1), body(1)]
    assert stats([body(1)], results)[0] == pytest.approx(1)


def test_no_result_scores_0():
    assert stats([body(1)], [])[0] == 0


def test_a_part_has_its_own_keypoints_and_score():
    results = [body(1, x=90, foot_score=0.2), body(1, foot_kpts=[90, 0, 2], foot_score=0.8)]
    assert stats([body(1)], results, "keypoints_foot")[0] == pytest.approx(0.5)
    # One of five keypoints is missed, so OKS is just over 0.8, which passes 7 thresholds of 10.
    whole = stats([body(1)], [body(1, x=30)], "keypoints_wholebody", [0.1] * 5)
    assert whole[0] == pytest.approx(0.7)


def test_crowds_are_scored_by_how_crowded_each_image_is():
    labels = [body(n, num_keypoints=1) for n in range(3)]
    results = [body(0), body(1, x=10), body(2, x=90)]
    found = stats(labels, results, "keypoints_crowd", crowding={0: 0.19, 1: 0.2, 2: 0.8})
    assert found[6:].tolist() == [1, 0.3, 0]
