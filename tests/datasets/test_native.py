import json
import os
import pickle
import shutil

import numpy as np
import pytest
from mmpose.registry import DATASETS

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.arrays import read_npy, read_pickle
from mmpose_sfda.io.images import read_image
from mmpose_sfda.papers.maps.datasets import syn_animal
from mmpose_sfda.papers.maps.datasets.splits import seeded_split
from tests.tiny import Call

MPII_NAMES = dict(pelvis="mid_hip", thorax="neck", upper_neck="head_bottom")
SIZES = {  # training and test samples in tests/layouts.py
    "SynAnimal14Dataset": (8, 2),
    "SynAnimal18Dataset": (8, 2),
    "NativeAnimalPoseDataset": (8, 2),
    "TigDogDataset": (20, 4),
    "SURREALDataset": (4, 4),
    "LSPDataset": (6, 6),
    "NativeRHDDataset": (5, 5),
    "H3DDataset": (8, 2),
}


def load(kind, root, split="train", **options):
    dataset = DATASETS.build(dict(type=kind, data_root=str(root), split=split, **options))
    return dataset, [dataset.get_data_info(index) for index in range(len(dataset))]


def check_joints(dataset, infos, truth):
    names = [MPII_NAMES.get(name, name) for name in dataset.metainfo["keypoint_name2id"]]
    for info in infos:
        joints = truth[(info["img_path"], info["frame"]) if "frame" in info else info["img_path"]]
        expected = np.array([joints[name] for name in names])
        if info.get("mirror"):
            expected[:, 0] = 319 - expected[:, 0]
            assert np.array_equal(info["img"], read_image(info["img_path"])[:, ::-1])
        if "frame" in info:
            assert np.abs(info["img"] - joints["image"].astype(int)).mean() < 6
        shown = info["keypoints_visible"][0] > 0
        assert shown.sum() >= len(names) - 3
        np.testing.assert_allclose(info["keypoints"][0, shown], expected[shown], atol=1e-3)
        box = info["bbox"][0]
        assert (box[:2] - 1e-3 <= expected).all() and (expected <= box[2:] + 1e-3).all()


@pytest.mark.parametrize("kind", SIZES)
def test_each_named_keypoint_is_where_it_was_drawn(kind, layouts):
    seen = []
    for split, size in zip(("train", "test"), SIZES[kind]):
        dataset, infos = load(kind, layouts.root, split)
        assert len(infos) == size
        check_joints(dataset, infos, layouts.truth)
        seen.append({info["img_path"] for info in infos})
    assert seen[0] == seen[1] if kind == "LSPDataset" else not seen[0] & seen[1]


def test_preprocessed_surreal(layouts):
    dataset, infos = load("SURREALDataset", layouts.root / "preprocessed")
    assert len(infos) == 5 and infos[0]["bbox"].tolist() == [[0, 0, 160, 120]]
    check_joints(dataset, infos, layouts.truth)


def test_lsp_leaves_out_occluded_and_unlabelled_joints(layouts):
    _, infos = load("LSPDataset", layouts.root)
    assert np.flatnonzero(infos[0]["keypoints_visible"] == 0).tolist() == [0, 6, 7]


@pytest.mark.parametrize("kind", SIZES)
def test_a_missing_data_set_says_what_to_do(kind, tmp_path):
    with pytest.raises(InputError, match=r"(?s)does not exist.*expected layout.*data_root=DIR"):
        load(kind, tmp_path)


def test_a_missing_or_empty_image_is_named(layouts, tmp_path):
    shutil.copytree(layouts.root / "lsp", tmp_path / "LSP")
    (tmp_path / "LSP/images/im0004.jpg").unlink()
    (tmp_path / "LSP/images/im0005.jpg").write_bytes(b"")
    with pytest.raises(InputError, match=r"2 file.*im0004\.jpg"):
        load("LSPDataset", tmp_path)


def test_published_indices_are_used_and_must_fit(layouts, tmp_path):
    folder = tmp_path / "synthetic_animal/hound_combineds5r5_texture"
    folder.mkdir(parents=True)
    options = dict(species="hound", split_root=str(tmp_path))
    np.save(folder / "valid_idxs.npy", [3, 1])
    np.save(folder / "test_idxs.npy", [0])
    _, infos = load("SynAnimal14Dataset", layouts.root, "test", **options)
    assert [os.path.basename(info["img_path"])[:4] for info in infos] == ["0003", "0001"]
    with pytest.raises(InputError, match=r"train_idxs\.npy does not exist"):
        load("SynAnimal14Dataset", layouts.root, **options)
    np.save(folder / "train_idxs.npy", [9999])
    with pytest.raises(InputError, match="needs 10000 samples, not 5"):
        load("SynAnimal14Dataset", layouts.root, **options)


def test_the_index_is_reused_until_a_file_changes(layouts, tmp_path, monkeypatch):
    shutil.copytree(layouts.root / "synthetic_animal", tmp_path / "synthetic_animal")
    reads = []
    monkeypatch.setattr(syn_animal, "read_npy", lambda path: reads.append(path) or np.load(path))
    first = load("SynAnimal14Dataset", tmp_path, species="hound")[1][0]
    load("SynAnimal14Dataset", tmp_path, "test", species="hound")
    assert len(reads) == 5
    mesh = first["img_path"].replace("img.png", "kpts.npy")
    np.save(mesh, np.load(mesh) + 1)
    changed = load("SynAnimal14Dataset", tmp_path, species="hound")[1][0]
    np.testing.assert_allclose(changed["keypoints"], first["keypoints"] + 1, atol=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_a_seeded_split_keeps_groups_whole(seed):
    groups = np.random.default_rng(seed).integers(0, 40, 300)
    train, test = (seeded_split(groups, 0.2, split) for split in ("train", "test"))
    assert sorted([*train, *test]) == list(range(300))
    assert not set(groups[train]) & set(groups[test]) and 54 <= len(test) <= 60


def test_data_that_would_run_code_is_refused(tmp_path):
    payload = Call(os.mkdir, str(tmp_path / "ran"))
    (tmp_path / "a.pickle").write_bytes(pickle.dumps(payload))
    np.save(tmp_path / "a.npy", np.array([payload]))
    for read, name in [(read_pickle, "a.pickle"), (read_npy, "a.npy")]:
        with pytest.raises(InputError, match="not plain data"):
            read(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("published", [True, False])
def test_real_animal_pose_has_the_papers_sizes(real_data, published):
    formats = real_data / "formats"
    options = dict(ann_file=str(formats / "animalpose_keypoints.json"), check_images=False)
    options["split_root"] = str(formats / "cached_data") if published else None
    for split, sizes in dict(train=[1416, 862], test=[355, 216]).items():
        _, infos = load("NativeAnimalPoseDataset", real_data, split, **options)
        assert [sum(info["category_id"] == c for info in infos) for c in (1, 3)] == sizes


def test_real_lsp_agrees_with_its_coco_conversion(real_data):
    dataset, infos = load("LSPDataset", real_data)
    assert len(infos) == 2000
    by_name = {os.path.basename(info["img_path"]): info for info in infos}
    coco = json.loads((real_data / "lsp/val.json").read_text())
    files = {image["id"]: image["file_name"] for image in coco["images"]}
    order = [
        dataset.metainfo["keypoint_name2id"][name]
        for name in coco["categories"][0]["keypoints"][:12]
    ]
    for annotation in coco["annotations"]:
        info = by_name[files[annotation["image_id"]]]
        expected = np.reshape(annotation["keypoints"], (14, 3))[:12]
        shown = (info["keypoints_visible"][0, order] > 0) & (expected[:, 2] > 0)
        np.testing.assert_allclose(
            info["keypoints"][0, order][shown], expected[shown, :2], atol=0.1
        )


def test_real_files_in_mmposes_form(real_data):
    _, cats = load(
        "NativeAnimalPoseDataset",
        real_data / "formats/mmpose",
        ann_file="animalpose/test_animalpose.json",
    )
    # The first annotation's left eye, left front paw and left front elbow.
    assert cats[0]["keypoints"][0, [0, 2, 10]].tolist() == [[117, 95], [84, 214], [123, 142]]
    _, hands = load("NativeRHDDataset", real_data / "formats/mmpose", ann_file="rhd/test_rhd.json")
    assert [hand["mirror"] for hand in hands] == [False, False, True]
    from_wrist = np.linalg.norm(hands[0]["keypoints"][0, 1:5] - hands[0]["keypoints"][0, 0], axis=1)
    assert (np.diff(from_wrist) > 0).all()  # the thumb runs outwards
