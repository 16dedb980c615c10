import cv2
import numpy as np
import pytest

from mmpose_sfda.adaptation.key_frames import boxes_of_frames
from tests.discs import RADIUS, RED, bright, frame


def detect(image):
    facts = cv2.connectedComponentsWithStats(bright(image))[2][1:]
    return np.c_[
        facts[:, :2], facts[:, :2] + facts[:, 2:4], [[0.9, 0]] * len(facts) or facts[:, :2]
    ]


@pytest.mark.parametrize(
    ("places", "most"),
    [
        (lambda n: [(50, 50)], 7),
        (lambda n: [(15 + 4 * n, 30), (180 - 3 * n, 100)], 15),
        (lambda n: [(50, 50)] + [(150, 100)] * (9 <= n < 26), 15),  # comes and goes
        (lambda n: [(50, 50)] + [(150, 100)] * (n == 8), 11),  # only between two key frames
        (lambda n: [(100, 75 + 30 * np.sin(n * np.pi / 3))], 37),  # back at each key frame
    ],
)
def test_few_detections_give_every_frames_boxes(places, most):
    calls, images = [], [frame(*((at, RED) for at in places(n))) for n in range(37)]
    found = dict(boxes_of_frames(enumerate(images), lambda i: calls.append(1) or detect(i), 6))
    assert list(found) == list(range(37)) and len(calls) <= most
    for number, image in enumerate(images):
        ours, true = (np.sort(each, axis=0) for each in (found[number], detect(image)))
        np.testing.assert_allclose(ours, true, atol=0.2 * RADIUS)


def test_nothing_is_interpolated_across_a_gap():
    numbers, image, calls = [0, 1, 2, 7, 8, 9, 10], frame(((50, 50), RED)), []
    found = boxes_of_frames(
        ((n, image) for n in numbers), lambda i: calls.append(1) or detect(i), 6
    )
    assert list(dict(found)) == numbers and len(calls) == 4
