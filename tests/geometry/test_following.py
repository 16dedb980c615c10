"""Tracks of rendered recordings, against the joints that they were rendered from."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.io.poses3d import Frame3D
from mmpose_sfda.multiview.bodies import find_bodies
from mmpose_sfda.multiview.following import follow
from mmpose_sfda.rig.tracks import smooth_tracks
from mmpose_sfda.skeletons.humans import OPENPOSE18
from tests.rigs import DISTORTION, MATRIX, SIZE, human_joints, stage

STAGE = stage(views=4, frames=80)
BODY = STAGE.joints[0, 0] - STAGE.joints[0, 0].mean(axis=0) * (1, 1, 0)
WRIST = OPENPOSE18.keypoints.index("left_wrist")


def filmed(joints, views=3):
    """The cameras, and the (F, V, P, K, 3) 2D poses of (F, P, K, 3) joints, in their order."""
    cameras = [Camera.of(MATRIX, *each, SIZE, DISTORTION) for each in STAGE.cameras[:views]]
    people = [replace(STAGE, joints=joints[:, [n]]).detections(n) for n in range(joints.shape[1])]
    poses = torch.tensor(np.concatenate(people, axis=2)[:views]).float()
    return Camera.stack(cameras), poses.transpose(0, 1).contiguous()


def tracks(cameras, poses, fps=25, **options):
    """(F, N, K, 3) joints by id, with NaN where none is given."""
    blocks = (
        (range(n, min(n + 32, len(poses))), poses[n : n + 32]) for n in range(0, len(poses), 32)
    )
    frames = list(follow(cameras, blocks, fps, **options))
    joints = np.full((len(poses), max(max(f.ids) for f in frames) + 1, *poses.shape[3:]), np.nan)
    for frame in frames:
        joints[frame.number, frame.ids] = frame.joints
    return joints


def errors(found, truth):
    """(F, N, K) of each id against the one body that it is nearest to. There are as many."""
    assert found.shape == truth.shape
    distances = np.linalg.norm(found[:, :, None] - truth[:, None], axis=-1)
    return distances[:, range(truth.shape[1]), np.nanmean(distances, axis=(0, 3)).argmin(axis=1)]


@pytest.mark.parametrize("views", [2, 4])
def test_false_poses_that_agree_by_chance_make_no_body(views):
    cameras, poses = filmed(STAGE.joints, views)
    rng = np.random.default_rng(views)
    places = rng.uniform(-1200, 1200, (80, views, 3, 1, 3)) * (1, 1, 0)
    false = [filmed(BODY + places[:, view], views)[1][:, view] for view in range(views)]
    poses = torch.cat([poses, torch.stack(false, dim=1)], dim=2)
    assert len(find_bodies(cameras, poses).frames) > 80 * 2.5
    off = errors(tracks(cameras, poses), STAGE.joints)
    assert np.isnan(off).mean() < 0.03 and np.nanquantile(off, 0.95) < 20


def test_two_bodies_that_cross_unseen_keep_their_ids():
    along = np.linspace(-1500, 1500, 70)
    places = np.stack([np.c_[along, [250] * 70, [0] * 70], np.c_[-along, [-250] * 70, [0] * 70]], 1)
    truth = BODY + places[:, :, None]
    cameras, poses = filmed(truth)
    poses[18:52] = 0
    off = errors(tracks(cameras, poses), truth)
    assert np.isnan(off[18:52]).all() and np.nanmedian(off[[17, 52, -1]], axis=-1).max() < 15


def test_a_body_that_is_gone_for_long_gets_a_new_id():
    cameras, poses = filmed(np.tile(BODY, (50, 1, 1, 1)))
    poses[10:40] = 0
    assert tracks(cameras, poses, fps=25).shape[1] == 1
    assert tracks(cameras, poses, fps=10).shape[1] == 2


@pytest.mark.parametrize("scale", [1, 0.02])
def test_a_body_is_followed_through_one_view(scale):
    cameras, poses = filmed(STAGE.joints, views=2)
    cameras = cameras._replace(translation=cameras.translation * scale)
    poses[:8, 0, 0] = poses[40:55, 1, 0] = 0
    alone, fitted = (
        errors(tracks(cameras, poses, per_frame=each) / scale, STAGE.joints)[np.r_[:8, 40:55]]
        for each in (True, False)
    )
    assert np.isnan(alone).mean() >= 0.5 and np.isnan(fitted).mean() < 0.02
    assert np.nanmedian(fitted[np.isnan(alone)]) < 60


@pytest.mark.parametrize("fps", [25, 60, 200])
def test_the_fit_lessens_noise_and_keeps_a_sudden_move(fps):
    seconds = (np.arange(100) - 50) / fps
    truth = np.tile(BODY, (100, 1, 1, 1))
    angle = 2 * np.exp(-0.5 * (seconds / 0.04) ** 2)  # a forearm that strikes and comes back
    arm = np.c_[np.sin(angle), 0 * angle, -np.cos(angle)]
    truth[:, 0, WRIST] = BODY[WRIST - 1] + 270 * arm
    cameras, poses = filmed(truth, views=4)
    alone, fitted = (errors(tracks(cameras, poses, fps, per_frame=p), truth) for p in (True, False))
    assert np.nanmedian(fitted) < 0.6 * np.nanmedian(alone)
    assert fitted[:, 0, WRIST].max() < 20


def test_nothing_is_smoothed_across_a_gap():
    truth = np.tile(BODY, (41, 1, 1, 1))
    truth[21:] += (40, 0, 0)
    cameras, poses = filmed(truth)
    poses[20] = 0
    found = tracks(cameras, poses)
    frames = [
        Frame3D(n, [0] * (n != 20), each[: n != 20], np.ones((1, 18)))
        for n, each in enumerate(found)
    ]
    smooth = [frame.joints for frame in smooth_tracks(frames, 3)]
    assert np.isnan(found[20]).all() and not len(smooth[20])
    for joints, n in itertools.product((found, smooth), (19, 21)):
        assert np.abs(np.nanmedian(joints[n] - truth[n], axis=1)).max() < 2


@pytest.mark.parametrize(("roaming", "views"), [(0, 2), (200, 2), (300, 4), (1000, 2)])
def test_unrelated_pictures_are_neither_lost_nor_blended(roaming, views):
    rng = np.random.default_rng(0)
    truth = human_joints(OPENPOSE18.keypoints, 40, rng)[:, None]
    truth += rng.uniform(-roaming, roaming, (40, 1, 1, 3)) * (1, 1, 0)
    found = tracks(*filmed(truth, views))
    off = np.fmin.reduce(np.linalg.norm(found - truth, axis=-1), axis=1)
    assert np.isfinite(off).any(axis=1).all() and np.nanquantile(off, 0.9) < 15


def test_a_body_too_fast_for_tracklets_is_kept_beside_a_slow_one():
    truth = np.tile(BODY, (30, 2, 1, 1))
    turn = np.arange(30) * 0.7
    truth[:, 1] += 1200 * np.c_[np.cos(turn), np.sin(turn), 0 * turn][:, None]
    cameras, poses = filmed(truth, views=4)
    stray = torch.zeros_like(poses[:, :, :1])
    stray[:, 0, 0] = poses[:, 0, 0] - torch.tensor([150, 100, 0])
    found = tracks(cameras, torch.cat([poses, stray], dim=2))
    assert (np.isfinite(found).any(axis=(2, 3)).sum(axis=1) == 2).all()


def test_an_endless_recording_gives_its_first_frames():
    cameras, poses = filmed(np.tile(BODY[:5], (128, 1, 1, 1)), views=2)
    starts = itertools.count(0, 128)
    assert next(follow(cameras, ((range(n, n + 128), poses) for n in starts), 25)).ids == [0]
    assert next(starts) < 2000
