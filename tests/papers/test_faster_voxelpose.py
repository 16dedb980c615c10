"""Faster VoxelPose's geometry and losses, against cases worked by hand."""

import re

import numpy as np
import pytest
import torch
from mmengine import Config
from mmpose.registry import MODELS
from torch import nn

from mmpose_sfda.apis import convert_voxelpose
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.engine.precision import Precision
from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.geometry.voxels import Grid
from mmpose_sfda.papers.voxelpose_da.faster import FloorProposalNet, PlaneRegressionNet
from mmpose_sfda.papers.voxelpose_da.networks import Cubes, Matches, Proposals
from mmpose_sfda.papers.voxelpose_da.scene import Optics, Scene
from tests.models.test_voxelpose import MICROSOFT, demo_model, frames, unsettle
from tests.test_voxelpose_configs import CONFIGS, DEMO
from tests.tiny import runner_for, same_weights

FP32 = Precision("fp32")


class Gives(nn.Module):
    """Stands in for a V2VNet, whose output is a tuple."""

    def __init__(self, function):
        super().__init__()
        self.forward = lambda inputs: (function(inputs),)


@pytest.fixture
def one_person():
    """A scene whose room is not square, perfect heatmaps, and the (1, J, 3) pose."""
    room = dict(size=(4000, 6000, 2000), bins=(40, 60, 20))
    batch = frames(count=1, input_size=(512, 384), room=room)
    scene, pose = Scene(batch["data_samples"], batch["present"], (128, 96)), batch["poses"][:, :1]
    return scene, scene.draw(scene.observe(pose), 3), pose[0]


def cubes(centre, box):
    return Cubes(torch.tensor([0]), torch.tensor([centre]), torch.ones(1), torch.tensor([box]))


def test_networks_that_change_nothing_find_the_person(one_person):
    scene, heatmaps, pose = one_person
    proposing = FloorProposalNet(14, FP32, channels=2, max_people=2)
    proposing.floor = proposing.column = Gives(lambda volume: volume[:, 2:3])  # the right hip
    proposing.roots, proposing.boxes = nn.Identity(), nn.Conv2d(1, 2, 1)
    found = proposing(scene, heatmaps)
    assert (found.centres[0, 0] - pose[0, 2]).abs().max() < 75  # voxels are 100 mm apart
    regressing = PlaneRegressionNet(14, FP32, channels=2, beta=200).eval()
    regressing.planes = Gives(lambda planes: planes)
    joints, _ = regressing(scene, heatmaps, cubes(found.centres[0, 0].tolist(), [1.0, 1.0]))
    assert (joints - pose).norm(dim=-1).max() < 30


def test_a_cube_snaps_to_the_lattice_and_ends_at_its_box_and_the_walls():
    # Voxels are 100 mm apart. The first cube in the room has its centre at -1250, -1250, 750.
    net = PlaneRegressionNet(1, FP32, channels=2, size=1500, bins=16)
    room = Grid((4000, 4000, 2000), (4, 4, 4), (0, 0, 1000))
    centre, first, last = net.placed(room, cubes([30.0, 1830, 530], [0.4, 2.0]))
    assert centre.tolist() == [[50, 1850, 550]]
    assert (first.tolist(), last.tolist()) == ([[3, 0, 2]], [[12, 9, 15]])


def test_each_axis_is_fused_from_its_two_planes(one_person):
    net = PlaneRegressionNet(14, FP32, channels=2, size=300, bins=4).eval()
    logits = torch.zeros(3, 14, 4, 4)  # cells lie at -150, -50, 50 and 150
    logits[0, :, 0, 1] = logits[1, :, 3, 2] = logits[2, :, 2, 0] = 1
    net.planes = Gives(lambda _: logits)
    net.trust.forward = lambda _: torch.tensor([0.1, 0.3, 0.9]).repeat(14)
    nobody = cubes([50.0, 50, 950], [-1.0, -1])
    joints, scores = net(*one_person[:2], nobody)
    assert (joints[0, 0] - nobody.centres[0]).tolist() == pytest.approx([75, 40, -100], abs=0.01)
    assert scores.item() == pytest.approx(1)
    truth = nobody.centres.expand(1, 14, 3).clone()
    truth[0, 1:] = torch.nan
    losses = net.losses(*one_person[:2], nobody, truth)
    assert [each.item() for each in losses.values()] == pytest.approx([215 / 3, 300], abs=0.01)


def test_the_proposal_losses(one_person):
    scene = one_person[0]
    scene.room = Grid((3000, 3000, 3000), (4, 4, 4), (1500, 1500, 1500))  # 5 sigma a voxel
    root = torch.tensor([[[1000.0, 2000, 1000], [torch.nan] * 3]])
    poses = root[:, :, None] + torch.tensor([[300.0, 0, 0], [0, -500, 900], [torch.nan] * 3])
    boxes = torch.zeros(1, 16, 2)
    boxes[0, 1 * 4 + 2] = 0.5  # the true box is 800 x 1200 mm, which is 0.4 x 0.6
    maps = torch.zeros(1, 4, 4), boxes, torch.zeros(1, 2, 4)
    found = Proposals(maps, None, None, torch.tensor([[[0.9, 0.55], [0.9, 0.45]]]))
    truth = Matches(poses, root, torch.tensor([[0, 0]]), torch.tensor([[True, False]]))
    losses, found = FloorProposalNet(3, FP32, channels=2).supervise(scene, found, truth)
    assert {k: v.item() for k, v in losses.items()} == pytest.approx(
        dict(root=1 / 16, height=1 / 4, box=0.1)
    )
    assert found.boxes.flatten().tolist() == pytest.approx([0.9, 0.55, 0.4, 0.6])


def test_released_names_convert(tmp_path):
    released = unsettle(demo_model(network="faster", domain_loss=None))
    weights = released.state_dict()
    for pattern, replacement in [
        ("^pose_net.planes", "joint_net.conv_net"),
        ("^pose_net.sharpness", "joint_net.weight_net.heatmap_feature_net"),
        ("^pose_net.trust", "joint_net.weight_net.output"),
        ("column.output_layer", "column.output_hm"),
        ("proposal_net.column", "pose_net.c2c_net"),
        ("proposal_net.floor", "pose_net.center_net"),
        ("proposal_net.roots", "pose_net.center_net.output_hm"),
        ("proposal_net.boxes", "pose_net.center_net.output_size"),
        *MICROSOFT[4:],
    ]:
        weights = {re.sub(pattern, replacement, key): value for key, value in weights.items()}
    torch.save(weights, tmp_path / "old.pth")
    convert_voxelpose(tmp_path / "old.pth", tmp_path / "new.pth")
    model = demo_model(network="faster", domain_loss=None)
    model.load_state_dict(load_checkpoint(tmp_path / "new.pth")["state_dict"])
    assert same_weights(model, released)


def test_it_trains_with_the_discriminators_and_transpar(tmp_path):
    options = {**DEMO, "model.network": "faster", "model.proposal_net.threshold": -9}
    runner = runner_for(CONFIGS / "demo.py", tmp_path, options | {"train_cfg.max_iters": 2})
    runner.train()
    logged = runner.message_hub.log_scalars
    assert {"train/loss_domain", "train/loss_planes", "train/loss_box"} <= logged.keys()
    assert logged["val/people_per_frame"].current() == 4


def test_the_shelf_config_builds_it():
    model = MODELS.build(Config.fromfile(CONFIGS / "faster/shelf_detections.py").model)
    assert isinstance(model.pose_net, PlaneRegressionNet)


def test_a_point_beside_the_image_reads_its_edge_and_one_behind_the_camera_nothing():
    camera = Camera.stack([Camera.of(np.diag([1, 1, 1]), np.eye(3), [0, 0, 0], (9, 9))])
    points = torch.tensor([[-50.0, 4, 1], [2, 70, 1], [-2, -2, -1]])
    grid = Optics((9, 9), (9, 9), reads_edges=True).sampling_grid(camera, points)
    assert grid[0].tolist() == [[-1.25, 0], [-0.5, 1.25], [-3, -3]]
