"""`rig train`, and `rig predict --model`, as a user calls them."""

import json
import shutil

import numpy as np
import pytest
import torch

from mmpose_sfda.apis import rig_predict, rig_train
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.errors import InputError
from mmpose_sfda.rig.ray_net import RayNet
from mmpose_sfda.rig.simulated import SimulatedRigDataset
from mmpose_sfda.skeletons.humans import OPENPOSE18
from mmpose_sfda_cli.main import main
from tests.rigs import read_poses3d, stage, write_mmpose, write_openpose
from tests.tiny import runner_for, same_weights

pytestmark = pytest.mark.usefixtures("few_scenes")  # after the `model` has had them all

STAGE = stage(views=3, frames=30)
WRIST = OPENPOSE18.keypoints.index("left_wrist")


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prise n° 1")
    return STAGE.write_toml(folder / "a.toml"), write_openpose(folder / "in", STAGE.detections())


@pytest.fixture(scope="module")
def model(given):
    out = given[0].with_name("modèle")
    main(["rig", "train", *map(str, given), "--out", str(out), "--iters", "300"])
    return out


def errors(folder, truth=STAGE.joints):
    distances = np.linalg.norm(read_poses3d(folder)[1][:, :, None] - truth[:, None], axis=-1)
    return distances[:, range(2), np.nanmean(distances, axis=(0, 3)).argmin(axis=1)]


def weights(folder):
    return load_checkpoint(next(folder.glob("iter_*.pth")))["state_dict"]


def test_the_model_finds_a_joint_that_one_camera_sees(given, model, tmp_path):
    views = STAGE.detections(seed=1)
    for poses in (*views[0], *views[1]):
        poses[:, WRIST] = 0
    source = write_openpose(tmp_path / "in", views)
    rig_predict(given[0], source, tmp_path / "geometry")
    rig_predict(given[0], source, tmp_path / "model", model=shutil.copytree(model, tmp_path / "m"))
    before, after = errors(tmp_path / "geometry"), errors(tmp_path / "model")
    assert np.isnan(before[..., WRIST]).all() and np.nanmedian(after[..., WRIST]) < 150
    assert np.nanmedian(after) < 10 and np.isnan(after).mean() < 0.01
    people = [p for f in read_poses3d(tmp_path / "model")[0]["frames"] for p in f["people"]]
    scores = np.mean([person["scores"] for person in people], axis=0)
    assert scores[WRIST] < np.median(scores)


def test_the_same_keypoints_may_come_in_another_order_and_spelling(given, model, tmp_path):
    names = [name.title().replace("_", " ") for name in OPENPOSE18.keypoints[::-1]]
    views = [[poses[:, ::-1] for poses in frames] for frames in STAGE.detections()]
    rig_predict(given[0], write_mmpose(tmp_path / "in", views, names), tmp_path / "a", model=model)
    rig_predict(*given, tmp_path / "b", model=model)
    (file, first), (_, second) = (read_poses3d(tmp_path / name) for name in "ab")
    assert file["keypoints"] == names
    np.testing.assert_allclose(first[:, :, ::-1], second, atol=0.5)


def test_another_skeleton_or_size_or_no_model_is_refused(given, model, tiny, tmp_path):
    names = [*OPENPOSE18.keypoints[:-1], "tail"]
    other = write_mmpose(tmp_path / "in", STAGE.detections(), names)
    with pytest.raises(InputError, match=r"another skeleton.*left_ear, tail"):
        rig_predict(given[0], other, tmp_path / "out", model=model)
    with pytest.raises(InputError, match=r"bodies of 1\d{3} mm.*--units"):
        rig_predict(*given, tmp_path / "out", model=model, units="cm")
    for folder in (tmp_path / "nowhere", tiny.root / "run"):
        with pytest.raises(InputError, match="holds no 3D model"):
            rig_predict(*given, tmp_path / "out", model=folder)
    assert not (tmp_path / "out").exists()


def test_a_mouse_with_odd_names_and_a_keypoint_that_is_never_seen(tmp_path):
    small = STAGE.scaled(0.04)
    small.joints = small.joints[:, :, [0, 1, 4, 7, 10, 13, 2]]
    names = ["{{$X:\\'+str(1/0)+'}}", "it's *", "RPaw", "LPaw", "hind_r", "hind_l", "tail"]
    views = small.detections()
    for poses in (poses for frames in views for poses in frames):
        poses[:, -1] = 0
    given = small.write_toml(tmp_path / "a.toml"), write_mmpose(tmp_path / "in", views, names)
    assert rig_train(*given, tmp_path / "model", iters=30)["keypoints"] == names
    rig_predict(*given, tmp_path / "out", model=tmp_path / "model")
    found = errors(tmp_path / "out", small.joints)
    assert np.isnan(found[..., -1]).all() and np.nanmedian(found) < 0.4


def test_a_stopped_run_resumes_and_its_config_repeats_it(given, tmp_path, monkeypatch):
    rig_train(*given, tmp_path / "a", iters=6)
    stock, calls = RayNet.loss, iter(range(4))

    def interrupted(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return stock(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RayNet, "loss", interrupted)
        rig_train(*given, tmp_path / "b", iters=6)
    with pytest.raises(InputError, match="has not finished"):
        rig_predict(*given, tmp_path / "out", model=tmp_path / "b")
    with pytest.raises(InputError, match="--resume"):
        rig_train(*given, tmp_path / "b", iters=6)
    with pytest.raises(InputError, match="the length or seed changed"):
        rig_train(*given, tmp_path / "b", iters=6, seed=1, resume=True)
    assert rig_train(*given, tmp_path / "b", iters=6, resume=True)["steps"] == 6
    assert same_weights(weights(tmp_path / "a"), weights(tmp_path / "b"))
    again = runner_for(tmp_path / "a/run_config.py", tmp_path / "c", {}).train()
    assert same_weights(again, weights(tmp_path / "a"))


def test_minutes_become_steps(given, tmp_path, monkeypatch):
    monkeypatch.setattr("mmpose_sfda.engine.budget.seconds_of", lambda *_: 20.0)
    assert rig_train(*given, tmp_path, minutes=2)["steps"] == 5  # 120 s, at 21 s with overhead
    assert "'max_iters': 5," in (tmp_path / "run_config.py").read_text()


def test_too_little_to_learn_from_is_refused(given, tmp_path):
    views = STAGE.detections()
    blind = [views[0], *([poses * 0 for poses in frames] for frames in views[1:])]
    with pytest.raises(InputError, match="no 3D pose to learn from"):
        rig_train(given[0], write_openpose(tmp_path / "blind", blind), tmp_path / "out")
    short = write_mmpose(tmp_path / "in", [v[:3] for v in views], [f"p{n}" for n in range(18)])
    with pytest.raises(InputError, match="longer take"):
        rig_train(given[0], short, tmp_path / "out")
    assert rig_train(*given, tmp_path / "out", iters=1)["steps"] == 1


def test_the_full_size_config_trains_and_serves_its_own_rig_alone(given, tmp_path):
    rig_predict(*given, tmp_path / "own")
    data = dict(
        calibration=str(given[0]),
        image_size=None,
        layout="openpose18",
        poses=str(tmp_path / "own/poses3d.json"),
        length=8,
        input_size=(128, 96),
        room=dict(size=(4000, 4000, 2000), bins=(8, 8, 4), center=(0, 0, 900)),
    )
    options = {
        **{f"train_dataloader.dataset.{key}": value for key, value in data.items()},
        "model.layout": "openpose18",
        "model.proposal_net": dict(channels=4, max_people=2, threshold=-9),
        "model.pose_net": dict(channels=4, bins=8),
        "train_cfg.max_iters": 2,
    }
    runner_for("voxelpose_da/shelf_simulated.py", tmp_path / "run", options).train()
    with pytest.raises(InputError, match="too few keypoints"):
        SimulatedRigDataset(**data | dict(layout=["beak", "tail"]))
    rig_predict(*given, tmp_path / "out", model=tmp_path / "run")
    assert read_poses3d(tmp_path / "out")[1].shape == (30, 2, 18, 3)
    moved = STAGE.changed(lambda r, t: (r, t + 300), [1]).write_toml(tmp_path / "moved.toml")
    with pytest.raises(InputError, match=r"other cameras.*cam_02"):
        rig_predict(moved, given[1], tmp_path / "no", model=tmp_path / "run")
    assert json.loads((tmp_path / "out/summary.json").read_text())["model"].endswith("run")


def test_with_no_poses_most_people_stand_where_most_cameras_look(tmp_path):
    room = dict(size=(9000, 9000, 2000), bins=(8, 8, 8))
    calibration = stage(views=5).write_toml(tmp_path / "rig.toml")
    dataset = SimulatedRigDataset(str(calibration), "coco17", room=room, people=1, length=500)
    views = dataset.rig.project(torch.from_numpy(dataset.scenes[:, 0, 11]))[1].sum(dim=0)
    assert 0.75 < (views >= 4).float().mean() < 0.95
