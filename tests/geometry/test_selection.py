"""What poses show of a body, and which of them are worth labelling."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from mmpose_sfda.geometry.selection import covering, doubts, worst_of_each_part
from mmpose_sfda.skeletons.habits import can_mirror, keeps_its_axis, lengths, nearest_links
from tests.labelled import NAMES, pose, random_poses


def test_a_length_is_near_the_largest_distance():
    xy = np.random.default_rng(0).normal(size=(200, 5, 2))
    ratios = lengths(xy) / [pdist(each).max() for each in xy]
    assert ratios.min() > 0.98 and ratios.max() < 1 + 1e-9


@pytest.mark.parametrize(
    ("names", "moved", "expected"),
    [
        (NAMES, False, True),
        (["nose", "EarL", "EarR", "tail"], False, True),
        (["a", "b", "c", "d"], False, False),
        (["snout", "leftear", "rightear", "left_paw"], False, False),
        (["snout", "leftear", "rightear", "implant"], True, False),
    ],
)
def test_only_a_symmetric_body_is_mirrored(names, moved, expected):
    xy = random_poses(10)
    if moved:
        xy[:, 3] = xy[:, 1] + 1
    assert can_mirror(names, xy) == expected


def test_a_body_that_faces_either_way_keeps_its_axis():
    walking = np.array([pose((50, 50), n * np.pi + 0.02 * n) for n in range(12)])
    assert keeps_its_axis(walking)
    assert not keeps_its_axis(walking[:3]) and not keeps_its_axis(random_poses(30))


def test_links_join_neighbours():
    assert nearest_links(np.array([[[0.0, 0], [9, 0], [4, 0]]])) == [(0, 2), (1, 2)]


@pytest.mark.parametrize("seed", range(3))
def test_faulty_poses_are_in_most_doubt(seed):
    rng = np.random.default_rng(seed)
    xy = np.array([pose((n, 50), n / 30) for n in range(100)]) + rng.normal(0, 0.2, (100, 4, 2))
    scores = rng.uniform(0.7, 0.9, (100, 4, 1))
    xy[40, 3] += 25
    scores[40, 3] = 0.3
    order = rng.permutation(100)
    doubt = doubts(np.dstack([xy, scores])[order], np.zeros(100), order)
    assert order[doubt.argmax()] == 40
    assert doubt.argmax() in worst_of_each_part(doubt, 7)


def test_each_group_gets_its_worst_before_any_gets_two():
    rng = np.random.default_rng(0)
    groups = np.repeat([0, 1, 2], 20)
    features = 10 * np.eye(3)[groups] + rng.normal(0, 0.01, (60, 3))
    weights = np.array([0.9, 0.6, 0.4])[groups]
    weights[[7, 27, 47]] += 0.1
    assert covering([features], weights, 3) == [7, 27, 47]
    assert sorted(covering([0 * features], weights, 99)) == list(range(60))
