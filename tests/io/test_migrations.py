"""Configs as release 0.3.0 wrote them."""

import uuid

import pytest
from mmengine import Config
from mmengine.runner import Runner
from torch import nn

from mmpose_sfda.io.migrations import upgrade_model, upgrade_our_model
from mmpose_sfda.io.source_config import read_config
from tests.tiny import ROOT

RAYS = dict(type="VoxelPoseDA", layout="coco17", ray_net=dict(size=1700.0), detector={})
VOXELS = dict(layout="coco17", proposal_net=dict(channels=2), pose_net=dict(channels=2))


def runner_of(config, folder):
    # mmengine would share one visualizer, with its folder, among Runners made within a second.
    names = dict(experiment_name=uuid.uuid4().hex, default_scope="mmpose", log_level="ERROR")
    return Runner.from_cfg(Config(dict(model=config, work_dir=str(folder), **names)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (RAYS, dict(RAYS, type="RayPose")),
        (dict(RAYS, **VOXELS, precision="fp32", domain_loss=None), dict(RAYS, type="RayPose")),
        (dict(RAYS, type="VoxelPose", sigma=2), dict(RAYS, type="RayPose")),
        (
            dict(VOXELS, type="mmpose.VoxelPoseDA", domain_loss=None, ray_net=None, detector={}),
            dict(VOXELS, type="VoxelPose", detector={}),
        ),
    ],
)
def test_each_of_the_three_models_gets_its_own_class(old, new, tmp_path):
    (tmp_path / "run_config.py").write_text(f"model = {old}")
    assert read_config(tmp_path / "run_config.py").model == new == upgrade_model(new)


def test_a_model_of_images_keeps_its_class_and_the_order_of_its_weights(tmp_path):
    config = read_config(ROOT / "configs/voxelpose_da/demo.py").model.to_dict()
    model = runner_of(dict(config, ray_net=None, detector=None), tmp_path).model
    parts = dict.fromkeys(name.partition(".")[0] for name, _ in model.named_parameters())
    # A stored optimiser knows the weights by their places.
    assert list(parts) == ["backbone", "head", "proposal_net", "pose_net", "domain_loss"]


def test_mmengines_own_runner_builds_and_stores_the_upgrade(tmp_path):
    runner = runner_of(RAYS, tmp_path)
    assert type(runner.model).__name__ == runner.cfg.model.type == "RayPose"
    assert runner.model.ray_net.size == 1700
    assert {key.partition(".")[0] for key in runner.model.state_dict()} == {"ray_net"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (dict(rig="a.json"), dict(refiners=[dict(type="RigRefiner", clips="a.json")])),
        (
            dict(rig="a.json", rig_floor=0.4, floor=0.1),
            dict(refiners=[dict(type="RigRefiner", clips="a.json", floor=0.4)], floor=0.1),
        ),
        (dict(rig=None, rig_floor=0.4), {}),
        (dict(rig_floor=0.4), {}),
    ],
)
def test_a_consensus_loss_takes_its_rig_as_a_refiner(old, new, tmp_path):
    def model(options):
        losses = dict(consensus=dict(options, type="ConsensusLoss"), mixup=None)
        return dict(type="TeacherStudent", losses=losses)

    (tmp_path / "run_config.py").write_text(f"model = {model(old)}")
    assert read_config(tmp_path / "run_config.py").model == model(new)
    assert upgrade_our_model(model(old)) == model(new)


def test_a_backbone_of_mmcls_is_mmpretrains_but_only_in_our_runs():
    old = dict(type="mmcls.VisionTransformer", arch="huge", output_cls_token=False)
    new = dict(type="mmpretrain.VisionTransformer", arch="huge", out_type="featmap")
    stock = dict(type="TopdownPoseEstimator", backbone=old)
    ours = upgrade_our_model(dict(type="TeacherStudent", estimator=stock))
    assert ours["estimator"]["backbone"] == new
    assert upgrade_our_model(stock) is stock and stock["backbone"] == old
    assert upgrade_our_model(built := nn.Identity()) is built
