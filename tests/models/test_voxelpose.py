import re

import numpy as np
import pytest
import torch
from mmengine import Config
from mmengine.dataset import default_collate
from mmpose.registry import MODELS
from torch import nn
from torch.utils.data import Subset

from mmpose_sfda.apis import convert_voxelpose
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.engine.folding import folded
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.papers.voxelpose_da.datasets.rendered import RenderedScenesDataset
from mmpose_sfda.papers.voxelpose_da.networks import match
from mmpose_sfda.papers.voxelpose_da.scene import Scene, room_grid
from mmpose_sfda.papers.voxelpose_da.voxelpose import VoxelPose
from mmpose_sfda.skeletons.humans import COCO17
from mmpose_sfda.synthetic.scenes import ring_rig
from tests.tiny import ROOT, same_weights


def demo_model(**changes):
    config = Config.fromfile(ROOT / "configs/voxelpose_da/demo.py").model
    return MODELS.build({**config, "precision": "fp32", **changes})


def frames(views=3, count=2, rig=None, **options):
    dataset = RenderedScenesDataset(count, 0, "studio", dict(views=views), **options)
    dataset.rig = rig or dataset.rig
    return default_collate(list(Subset(dataset, range(count))))


def unsettle(network):
    for layer in network.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            for values in (layer.running_var, layer.weight.data):
                values.uniform_(0.5, 1.5)
            layer.running_mean.normal_(0, 0.1)
    return network.eval()


def test_lifted_heatmaps_peak_at_the_joints_under_mixed_image_sizes():
    sizes = [(640, 480), (360, 640), (1920, 1080)]
    rig = Rig.of(
        {
            str(v): ring_rig(3, size, field_of_view=65).cameras.take(v)
            for v, size in enumerate(sizes)
        }
    )
    batch = frames(rig=rig, count=1, input_size=(512, 384))
    pose = batch["poses"][:, :1]
    scene = Scene(batch["data_samples"], batch["present"], (128, 96))
    heatmaps = scene.draw(scene.observe(pose), 3)
    cube = VoxelPose(pose_net=dict(channels=2)).pose_net.cube
    centre = pose[0, :, 2]
    volume = scene.lift_cubes(heatmaps, cube, torch.tensor([0]), centre)
    found = cube.soft_argmax(200 * volume) + centre
    assert (found - pose[0]).norm(dim=-1).max() < 25


def test_sigma_grows_with_the_person():
    batch = frames(count=1, input_size=(1024, 1024))
    scene = Scene(batch["data_samples"], batch["present"], (256, 256))
    for cells, sigma in [(20, 1.5 * 2**0.5), (96, 3 * 2**0.5), (220, 6 * 2**0.5)]:
        person = torch.tensor([[80.0, 80, 1], [80, 80 + 4 * cells, 0.5]]).expand(1, 3, 1, 2, 3)
        heatmaps = scene.draw(person, 3)[0, 0]
        assert heatmaps[0, 20, 22].item() == pytest.approx(np.exp(-2 / sigma**2), abs=1e-4)
        assert heatmaps[1].max().item() == pytest.approx(0.5)


def test_a_missing_view_equals_a_rig_without_it():
    model = unsettle(demo_model(proposal_net=dict(channels=8, max_people=2, threshold=-9)))
    whole = frames(views=3)
    rig = whole["data_samples"][0].rig
    two = frames(rig=Rig(rig.names[:2], rig.cameras.take(slice(2))))
    two["images"] = whole["images"][:, :2]
    whole["present"][:, 2] = False
    for ours, expected in zip(model.test_step(whole), model.test_step(two)):
        assert len(ours.pred_instances) == 2
        torch.testing.assert_close(
            ours.pred_instances.keypoints, expected.pred_instances.keypoints, atol=0.5, rtol=0
        )
    whole["present"][0, 1] = False
    assert [len(each.pred_instances) for each in model.test_step(whole)] == [0, 2]


def test_the_room_grid_is_computed_once_for_a_rig():
    model = demo_model().eval()
    room_grid.cache_clear()
    for _ in range(2):
        model.test_step(frames())
    assert room_grid.cache_info()[:2] == (3, 1)  # hits, misses


def test_folding_keeps_the_outputs_and_follows_the_weights():
    model = unsettle(demo_model())
    deployed = model.deployed()
    assert not any(isinstance(m, nn.modules.batchnorm._BatchNorm) for m in deployed.modules())
    images, volume = torch.randn(2, 3, 32, 32), torch.rand(2, 14, 8, 8, 8)
    for run in (lambda m: m.head(m.backbone(images)), lambda m: m.pose_net.run(volume)):
        torch.testing.assert_close(run(deployed), run(model), atol=1e-4, rtol=1e-4)
    assert model.deployed() is deployed
    model.load_state_dict(unsettle(demo_model()).state_dict())
    assert same_weights(model.deployed().pose_net, folded(model.pose_net))
    assert not same_weights(model.deployed(), deployed)


@pytest.mark.parametrize("network", ["voxelpose", "faster"])
@pytest.mark.parametrize("people", [True, False])
def test_every_parameter_takes_part_in_a_step(people, network, monkeypatch):
    model = demo_model(network=network)
    source, target = frames(), frames(views=4, input_size=(96, 128))
    source["poses"] += 0 if people else 1e5  # then no proposal is near anybody
    monkeypatch.setattr(
        "mmpose_sfda.papers.voxelpose_da.voxelpose.match",
        lambda c, r: (match(c, r)[0], torch.full(c.shape[:2], people)),
    )
    losses = model.loss(source, target)
    model.parse_losses(losses)[0].backward()
    assert (losses["loss_joints"] > 0) == people
    assert all(each.grad is not None and each.grad.isfinite().all() for each in model.parameters())


@pytest.mark.parametrize("bins", [4, 8, 12, 16])
def test_bf16_gradients_follow_fp32_at_any_size(bins):
    volume, gradients = torch.rand(2, 15, bins, 8, 8), []
    for precision in ("fp32", "bf16"):
        torch.manual_seed(1)
        net = VoxelPose(pose_net=dict(channels=16), precision=precision).pose_net
        net.run(volume).square().mean().backward()
        gradients.append(torch.cat([p.grad.flatten() for p in net.parameters() if p.dim() > 1]))
    assert torch.cosine_similarity(*gradients, dim=0) > 0.9


def test_a_proposal_takes_the_nearest_root_within_500_mm():
    roots = torch.tensor([[[0.0, 0, 0], [torch.nan] * 3, [600, 0, 0]]])
    centres = torch.tensor([[[200.0, 0, 0], [1090, 0, 0], [1110, 0, 0]]])
    person, matched = match(centres, roots)
    assert (person.tolist(), matched.tolist()) == ([[0, 2, 2]], [[True, True, False]])


def test_a_2d_model_is_mapped_by_joint_name(tmp_path):
    config = Config.fromfile(ROOT / "configs/voxelpose_da/demo.py").model
    head = dict(config.head, out_channels=17)
    coco = MODELS.build(dict(type="TopdownPoseEstimator", backbone=config.backbone, head=head))
    torch.save(coco.state_dict(), tmp_path / "coco.pth")
    model = demo_model(pose2d_checkpoint=str(tmp_path / "coco.pth"))
    model.init_weights()
    assert same_weights(model.backbone, coco.backbone)
    ours, theirs = model.head.final_layer.weight, coco.head.final_layer.weight
    assert torch.equal(ours[:12], theirs[COCO17.indices(model.layout.keypoints[:12])])
    assert ours[12:].abs().max() < 0.01  # COCO has no head joints


MICROSOFT = [
    ("proposal_net.v2v", "module.root_net.v2v_net"),
    ("pose_net.v2v", "module.pose_net.v2v_net"),
    ("^backbone", "module.backbone"),
    ("^head", "module.backbone"),
    (r"res_branch\.1\.conv", "res_branch.3"),
    (r"res_branch\.1\.bn", "res_branch.4"),
    (r"res_branch\.0\.bn", "res_branch.1"),
    (r"res_branch\.0\.conv", "res_branch.0"),
    (r"(block|skip_con)\.conv", r"\1.0"),
    (r"(block|skip_con)\.bn", r"\1.1"),
]
MMPOSE_0 = [
    ("proposal_net.v2v", "human_detector.center_net"),
    ("pose_net.v2v", "pose_regressor.pose_net"),
    ("^backbone", "backbone.backbone"),
    ("^head", "backbone.keypoint_head"),
]


@pytest.mark.parametrize("names", [MICROSOFT, MMPOSE_0], ids=["Microsoft", "MMPose 0.x"])
def test_released_names_convert(names, tmp_path):
    released = unsettle(demo_model(domain_loss=None))
    weights = released.state_dict()
    for pattern, replacement in names:
        weights = {re.sub(pattern, replacement, key): value for key, value in weights.items()}
    torch.save(weights, tmp_path / "old.pth")
    model = demo_model(domain_loss=None)
    with pytest.raises(InputError, match="does not fit"):
        model.load_state_dict(weights)
    convert_voxelpose(tmp_path / "old.pth", tmp_path / "new.pth")
    model.load_state_dict(load_checkpoint(tmp_path / "new.pth")["state_dict"])
    assert same_weights(model, released)
    with pytest.raises(InputError, match="exists"):
        convert_voxelpose(tmp_path / "old.pth", tmp_path / "old.pth")
