import json
import shutil

import numpy as np
import pytest
import torch

from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import letterbox
from mmpose_sfda.io.calibration import read_voxelpose_rig
from mmpose_sfda.io.images import write_image
from mmpose_sfda.papers.voxelpose_da.datasets.campus_shelf import (
    CampusDataset,
    ShelfDataset,
    read_actors,
)
from mmpose_sfda.papers.voxelpose_da.datasets.panoptic import PanopticDataset
from mmpose_sfda.papers.voxelpose_da.domain_pairs import DomainPairDataset

TESTED = dict(test_frames=[(2, 3)])


def check(item, truth):
    """The poses are the drawn ones, and each view shows a body where its hips project."""
    sample = item["data_samples"]
    poses = item["poses"][:2]
    np.testing.assert_allclose(poses, truth[sample.name], atol=0.01)
    assert item["poses"][2:].isnan().all()
    scale, offset = letterbox(sample.rig.cameras.size, sample.input_size)
    hips = poses[:, sample.layout.indices(("left_hip", "right_hip"))].mean(1)
    pixels = (sample.rig.project(hips)[0] * scale[:, None] + offset[:, None]).round().long()
    for view in item["present"].nonzero()[:, 0]:
        blue, _, red = item["images"][view, :, pixels[view, :, 1], pixels[view, :, 0]].int()
        assert (red - blue > 30).all()


def test_panoptic(layouts):
    dataset = PanopticDataset(str(layouts.root), sequences=["160906_band1"])
    items = [dataset[index] for index in range(len(dataset))]
    # Every third frame, less the one with nobody in it.
    assert [item["present"].tolist() for item in items] == [[True] * 3, [True, False, True]]
    for item in items:
        assert item["images"].shape == (3, 3, 512, 960)
        check(item, layouts.truth)


@pytest.mark.parametrize("kind", [CampusDataset, ShelfDataset])
def test_campus_and_shelf(kind, layouts):
    check(kind(str(layouts.root), "test", **TESTED)[1], layouts.truth)
    train = kind(str(layouts.root), views=(0, 2), **TESTED)
    assert train.numbers == [0, 1] and "poses" not in train[0] and len(train[0]["images"]) == 2


@pytest.mark.parametrize("kind", [PanopticDataset, CampusDataset, ShelfDataset])
def test_missing_data_says_what_to_do(kind, tmp_path):
    with pytest.raises(InputError, match=r"(?s)does not exist.*expected layout.*data_root=DIR"):
        kind(str(tmp_path))


def test_resized_images_and_absent_cameras_are_refused(layouts, tmp_path):
    folder = shutil.copytree(layouts.root / "CampusSeq1", tmp_path / "CampusSeq1")
    write_image(folder / "Camera1/campus4-c1-00000.png", np.zeros((144, 180, 3), np.uint8))
    with pytest.raises(InputError, match=r"is 180x144, but .* 360x288"):
        CampusDataset(str(tmp_path), **TESTED)[0]
    shutil.rmtree(folder / "Camera2")
    with pytest.raises(InputError, match="camera 2 has no train frame"):
        CampusDataset(str(tmp_path), **TESTED)


@pytest.mark.parametrize("sizes", [(6, 4), (4, 10), (3, 3)])
def test_a_pass_of_pairs_holds_all_of_both_and_no_target_label(sizes):
    scenes = dict(type="RenderedScenesDataset", seed=0, look="studio", rig=dict(views=2))
    pairs = DomainPairDataset(*(dict(scenes, length=size) for size in sizes))
    items = [pairs[index] for index in range(len(pairs))]
    for domain, size in zip(("source", "target"), sizes):
        assert {item[domain]["data_samples"].index for item in items} == set(range(size))
        assert {"poses" in item[domain] for item in items} == {domain == "source"}


def test_real_stored_detections(real_data):
    root, options = str(real_data / "formats/mmpose"), dict(split="test", test_frames=[(0, 2)])
    shelf = ShelfDataset(root, detections="pred_shelf_maskrcnn_hrnet_coco.pkl", **options)[0]
    assert shelf["detections"].isfinite().all(3).all(2).sum(1).tolist() == [3, 3, 5, 4, 4]
    campus = CampusDataset(root, detections="pred_campus_maskrcnn_hrnet_coco.pkl", **options)[0]
    assert campus["present"].all() and campus["detections"].isnan().all()  # nobody is there


def test_real_shelf_labels_project_onto_real_detections(real_data):
    folder = real_data / "shelf"
    rig = read_voxelpose_rig(folder / "calibration_shelf.json", ShelfDataset.IMAGE_SIZE)
    left_shoulders = torch.tensor(read_actors(folder / "actorsGT.mat", [300])[0, :, 9])
    pixels, shown = rig.project(left_shoulders)
    distances = []
    for view in range(5):
        found = json.loads((folder / f"openpose/{view}/{view}_{0:012d}_keypoints.json").read_text())
        detected = torch.tensor([each["pose_keypoints_2d"][15:17] for each in found["people"]])
        distances.append(torch.cdist(pixels[view, shown[view]], detected).amin(1))
    assert torch.cat(distances).median() < 15


def test_real_panoptic_people_stand_upright_in_view(real_data, tmp_path):
    name = "160906_band1"
    folder = tmp_path / name
    folder.mkdir()
    for path in (real_data / "formats/mmpose/panoptic_body3d" / name).iterdir():
        (folder / path.name).symlink_to(path)
    for view in ("00_03", "00_12", "00_23"):
        write_image(
            folder / f"hdImgs/{view}/{view}_00000168.jpg", np.zeros((1080, 1920, 3), np.uint8)
        )
    item = PanopticDataset(str(tmp_path), sequences=[name])[0]
    neck, hip = item["poses"][:, 0], item["poses"][:, 2]
    assert ((neck - hip)[:, 2] > 200).all() and (hip[:, 2] > 400).all()
    assert item["data_samples"].rig.project(neck)[1].float().mean() > 0.6
