"""`adapt --calibration`."""

import json
import shutil

import numpy as np
import pytest
import torch

from mmpose_sfda.adaptation.voting import Voting
from mmpose_sfda.apis import adapt, export
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.clocks import Clock
from mmpose_sfda.geometry.views import Keypoints
from mmpose_sfda.io.calibration import read_calibration
from mmpose_sfda.io.images import write_image
from mmpose_sfda.io.instances import frame_rows
from mmpose_sfda.io.predictions import Predictions
from mmpose_sfda.io.rig_clips import RigClips
from mmpose_sfda.io.videos import video_writer
from mmpose_sfda.multiview.reprojection import reprojected
from mmpose_sfda.rig.diagnosis.diagnosis import gross_fault
from mmpose_sfda.skeletons.humans import OPENPOSE18
from mmpose_sfda.skeletons.names import mirror_order
from mmpose_sfda_cli.main import main
from tests.rigs import SIZE, stage

STAGE = stage(views=3, frames=70, people=1)


@pytest.fixture
def calibration(tmp_path):
    return STAGE.write_toml(tmp_path / "rig.toml")


@pytest.fixture(scope="module")
def model(tiny, tmp_path_factory):
    return export(tiny.root / "run/run_config.py", tiny.checkpoint, tmp_path_factory.mktemp("m"))


def film(folder, frames):
    """Two videos and a folder of images, in which one grey is the view and another the moment."""

    def picture(view, moment):
        image = np.full((*SIZE[::-1], 3), 40 + 60 * view, np.uint8)
        image[:, 320:] = 3 * moment
        return image

    for view in (0, 1):
        with video_writer(folder / f"cam0{view + 1}.mp4", 25) as write:
            for moment in [0] * 2 * view + list(range(frames)):  # the second is 2 frames late
                write(picture(view, moment))
    for moment in range(frames):
        write_image(folder / f"cam03/{moment}.png", picture(2, moment))
    return folder


def test_a_wrong_or_missing_keypoint_is_mended_by_the_other_views(calibration):
    rig, joints = read_calibration(calibration).rig, torch.tensor(stage(3, 100).joints).float()
    truth = rig.project(joints)[0].flatten(0, 2)
    moments, _, views = np.indices((100, 2, 3)).reshape(3, -1)
    xy, valid = truth.clone(), torch.ones(truth.shape[:2], dtype=torch.bool)
    xy[views == 0, 4] += 40
    valid[views == 1, 7] = False
    views[:6] = -1
    order = np.random.default_rng(0).permutation(len(views))
    given = Keypoints(xy[order], 0.8 * torch.ones_like(valid), valid[order])
    found, joined = reprojected(rig, views[order], 5 * moments[order] - 9, given)
    alone = views[order] < 0
    assert (found.xy - truth[order]).norm(dim=-1)[~alone].quantile(0.99) < 1
    assert found.valid[~alone].all() and joined.tolist() == (~alone).tolist()
    assert all(torch.equal(after[alone], before[alone]) for after, before in zip(found, given))


def test_each_crop_learns_its_own_moments_reprojection(model, calibration, tmp_path, monkeypatch):
    truth = read_calibration(calibration).rig.project(torch.tensor(STAGE.joints[:, 0]).float())[0]
    stored = tmp_path / "out/crops.npz"

    def votes(self, model, network, crops, shares):
        """The truth, told by the greys; but the first camera is wrong about one keypoint."""
        left, right = (crops.images[:, 1, 48, x].float() for x in (36, 60))
        views, moments = ((left - 40) / 60).round().long(), (right / 3).round().long()
        xy = truth[moments.clamp(max=69), views].clone()
        xy[views == 0, 4, 1] += 50
        return xy[None], torch.ones_like(xy[None, ..., 0])

    def poses(model, instances, title):
        """The same for the synchronisation, which is to find the second camera 2 frames late."""
        greys = np.array([image[0, [0, -1], 1] for image, _ in instances.images()], float)
        views, moments = np.round((greys - [40, 0]) / [60, 3]).astype(int).T
        xy = truth[moments.clip(max=69), views, : len(model.names)].numpy()
        return Predictions(instances, np.dstack([xy, np.ones(xy.shape[:2])]))

    monkeypatch.setattr(Voting, "votes", votes)
    monkeypatch.setattr("mmpose_sfda.adaptation.guard.is_blind", lambda _: False)
    arguments = ["adapt", *model, film(tmp_path / "in", 70), "--out", stored.parent, "--iters", 2]
    arguments += ["--boxes", "whole", "--calibration", calibration, "--recipe", "votes"]
    monkeypatch.setattr("mmpose_sfda.apis.rig_adapting.run_model", poses)
    main(list(map(str, arguments)))
    state = load_checkpoint(stored.with_name("iter_2.pth"))["hooks"]["labels"]
    clips, rows = RigClips.read(stored.with_name("rig.json")), np.load(stored)["rows"]
    moments, used = clips.moments(rows), state["selection"]["selected"].numpy()
    assert clips.clocks == (Clock(), Clock(2), Clock())
    held = np.setdiff1d(np.arange(len(rows)), used)
    assert len(held) > 20 and not set(moments[held]) & set(moments[used])
    used = used[moments[used] >= 0]
    expected = truth[moments[used], clips.views[rows["clip"][used]]]
    misses = (state["selection"]["labels"][used, :, :2] - expected).norm(dim=-1)
    assert misses[:, 4].quantile(0.9) < 4 and misses.median() < 2
    with pytest.raises(InputError, match="the rig changed"):
        adapt(
            *model,
            tmp_path / "in",
            stored.parent,
            iters=2,
            boxes="whole",
            recipe="votes",
            resume=True,
        )
    inverted = STAGE.changed(lambda r, t: (r.T, -r.T @ t), views=[2])
    shifts = iter([(0, 900, 0), (900, -700, 0), (-800, 0, 0)])
    for wrong, message in [
        (inverted, "extrinsics of camera cam_03 seem inverted"),  # though the other two agree
        (STAGE.changed(lambda r, t: (r, t + next(shifts))), "agree with another.*rig check"),
    ]:
        options = dict(iters=2, boxes="whole", calibration=wrong.write_toml(tmp_path / "a.toml"))
        with pytest.raises(InputError, match=message):
            adapt(*model, tmp_path / "in", tmp_path / "no", **options)


@pytest.mark.parametrize("views", [2, 3])
def test_a_poor_model_is_not_taken_for_a_faulty_rig(views, tmp_path):
    scene, rng = stage(views, frames=24, people=1), np.random.default_rng(views)
    rig, names = read_calibration(scene.write_toml(tmp_path / "a.toml")).rig, OPENPOSE18.keypoints
    poses = torch.tensor(np.array(scene.detections())).float()
    poses[..., :2] += torch.tensor(rng.normal(0, 8, (views, 1, 1, 18, 2))).float()
    poses[0] = poses[0][:, :, mirror_order(names)]
    assert gross_fault(rig, list(poses), names, sized=True) is None
    poses = torch.tensor(np.array(scene.detections())).float()
    poses[1, ..., :2] = torch.tensor(SIZE) - 1 - poses[1, ..., :2]
    assert gross_fault(rig, list(poses), names, sized=True).kind == "rotated"


def test_a_fast_cameras_frames_share_no_moment(calibration, tmp_path):
    clocks = Clock(), Clock(1, 2), Clock(0, 1, ((2, 3),))
    clips = RigClips(read_calibration(calibration).rig, np.arange(3), np.zeros(3, int), clocks)
    clips.write(tmp_path / "rig.json")
    rows = np.concatenate([frame_rows(view, range(4)) for view in range(3)])
    moments = RigClips.read(tmp_path / "rig.json").moments(rows).reshape(3, 4)
    assert moments[::2].tolist() == [[0, 1, 2, 3], [0, 1, 5, 6]]
    assert moments[1, 1::2].tolist() == [0, 1] and moments[1, ::2].min() > 6


def test_inputs_may_be_named_one_by_one_and_bad_ones_are_refused(model, calibration, tmp_path):
    folder, options = film(tmp_path / "in", 3), dict(boxes="whole", iters=1)
    extra = shutil.copy(folder / "cam01.mp4", tmp_path / "phone.mp4")
    videos = sorted(folder.glob("*.mp4"))
    for inputs, changes, message in [
        (videos[:1], {}, "a rig needs 2"),
        (videos, dict(recipe="maps"), "with a ConsensusLoss"),
        (videos, dict(calibration=None, units="m"), "need --calibration"),
        (videos, dict(image_size=(100, 300)), "cam_01"),
        (videos, dict(cameras=dict(cam_03=folder / "cam03")), "not among the inputs"),
    ]:
        with pytest.raises(InputError, match=message):
            adapt(
                *model,
                inputs,
                tmp_path / "out",
                **options,
                **dict(calibration=calibration) | changes,
            )
    adapt(*model, [*videos, extra], tmp_path / "out", calibration=calibration, **options)
    assert json.loads((tmp_path / "out/rig.json").read_text())["views"] == [0, 1, -1]
