"""`train` and `suggest`, on drawn creatures."""

import json
import os
import re
import shlex
import shutil
from unittest.mock import Mock

import cv2
import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from mmpose.apis import inference_topdown, init_model

from mmpose_sfda.adaptation.datasets.labelled_frames import LabelledFrameDataset
from mmpose_sfda.adaptation.source_trainer import FirstModelTrainer
from mmpose_sfda.apis import adapt, suggest, train
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.backbones import read_backbone
from mmpose_sfda.io.labels import read_labels
from mmpose_sfda.io.labels.prepared import PreparedLabels
from mmpose_sfda.io.videos import read_frames, video_writer
from mmpose_sfda_cli.main import main
from tests.labelled import NAMES, picture, pose, random_poses, write_backbone, write_table
from tests.tiny import ROOT

POSES = random_poses(20)
POSES[::4, 3] = np.nan
PATH = np.array([pose((40 + 2 * n, 50 + n / 2), n / 12) for n in range(40)])
SMALL = {
    "model.estimator.backbone.frozen_stages": -1,
    "model.estimator.head.conv_out_channels": (24, 24),
    "optim_wrapper.optimizer.lr": 6e-3,
}


def small(lab, **options):
    return dict(backbone=lab / "r.safetensors", input_size=64, cfg_options=SMALL) | options


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The folder in which the how-to's commands have run, with a small network."""
    folder = tmp_path_factory.mktemp("lab")
    write_table(folder / "openfield", POSES)
    write_backbone(folder / "r.safetensors")
    (folder / "openfield/videos").mkdir()
    with video_writer(folder / "openfield/videos/day2.mp4", 25) as write:
        for each in PATH:
            write(picture(each))
    settings = [f"{key}={value}".replace(" ", "") for key, value in SMALL.items()]
    lengths = iter(["250", "2"])
    page = (ROOT / "docs/mouse.md").read_text()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for line in re.findall("^mmpose-sfda (.*)", page, re.MULTILINE):
            words = shlex.split(line)
            if words[0] == "train":
                words += ["--backbone", "r.safetensors", "--input-size", "64"]
                words += ["--iters", next(lengths), "--cfg-options", *settings]
            main(words)
    return folder


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text())


def test_the_how_to_follows_the_creature(lab):
    summary = summary_in(lab / "mouse")
    assert (summary["frames"], len(summary["held_out"]["frames"])) == (18, 2)
    assert summary["flip_pairs"] == [["leftear", "rightear"]]
    assert summary["held_out"]["median"] < 1.5  # one stray keypoint would sway the mean of so few
    table = pd.read_csv(lab / "poses/videos/day2.mp4.csv", header=[0, 1, 2], index_col=0)
    errors = np.linalg.norm(table.to_numpy().reshape(-1, 4, 3)[..., :2] - PATH, axis=-1)
    assert np.median(errors, axis=0).max() < 3
    assert summary_in(lab / "mouse2")["left_out"] == {"model-labelled and not corrected": 20}
    assert not [*(lab / "mouse").glob("iter_*"), *(lab / "mouse").glob(".training")]


def test_adapt_takes_the_same_labels_and_notices_when_they_change(lab, tmp_path):
    write_table(project := tmp_path / "project", POSES[:3])
    given = dict(model=lab / "mouse", inputs=lab / "openfield/videos", out=tmp_path / "out")
    given |= dict(labelled=project, val=lab / "openfield", iters=1, resume=True)
    summary = adapt(**given)
    assert summary["labelled"] == 3 and summary["labels_used"]["val"]["instances"] == 20
    assert summary["val"]["before"]["pck"] > 50
    assert adapt(**given | dict(val=None))["labels_used"]["labelled"]["file"] == str(project)
    [table] = project.rglob("*.csv")
    table.write_text("\n".join(table.read_text().splitlines()[:-1]))
    with pytest.raises(InputError, match="labelled images changed"):
        adapt(**given)


def test_plain_mmpose_runs_the_model_and_sees_what_is_absent(lab):
    model = init_model(str(lab / "mouse/config.py"), str(lab / "mouse/model.pth"), device="cpu")
    scores = {True: [], False: []}
    for number, points in enumerate(random_poses(8, seed=1)):
        box = np.r_[points.mean(axis=0) - 22, points.mean(axis=0) + 22]
        points[3] = points[3] if number % 2 else np.nan
        found = inference_topdown(model, picture(points), box[None])[0].pred_instances
        assert np.linalg.norm(found.keypoints[0, 0] - points[0]) < 4
        scores[bool(number % 2)].append(found.keypoint_scores[0, 3])
    assert np.mean(scores[False]) < 0.5 * np.mean(scores[True])


def test_a_view_shows_each_keypoint_where_its_label_says(lab, tmp_path):
    labels = read_labels([lab / "openfield"])
    PreparedLabels.of(labels.frames, tmp_path, labels.left_out).write(tmp_path / "a.npz")
    views = LabelledFrameDataset(str(tmp_path / "a.npz"), labels.layout.metainfo(), 125)
    mirrored = empty = 0
    for item in map(views.__getitem__, range(200)):
        xy, present, _ = item["keypoints"]
        mirrored += item["view"].matrix.det() < 0
        empty += not present.any()
        if present[:3].all():
            x, y = xy[0].round().clamp(0, 124).long()
            assert item["view"].images[:, y, x].argmax() == 2  # the snout is red
            assert torch.det(xy[1:3] - xy[0]) < 0  # the left ear is on the left, in a mirror too
    assert 60 < mirrored < 140 and 0 < empty < 30


def test_a_stopped_run_ends_as_an_unbroken_one(lab, tmp_path, monkeypatch):
    options = small(lab, iters=6, hold_out=0)
    train(lab / "openfield", tmp_path / "whole", **options)
    steps, loss = iter(range(4)), FirstModelTrainer.loss

    def stopping(*args, **kwargs):
        if next(steps, None) is None:
            raise KeyboardInterrupt
        return loss(*args, **kwargs)

    monkeypatch.setattr(FirstModelTrainer, "loss", stopping)
    with pytest.raises(KeyboardInterrupt):
        train(lab / "openfield", tmp_path / "a", **options)
    (tmp_path / "a").rename(tmp_path / "moved")
    with pytest.raises(InputError, match="--resume"):
        train(lab / "openfield", tmp_path / "moved", **options)
    with pytest.raises(InputError, match="the labels changed"):
        train(lab / "to_label", tmp_path / "moved", resume=True, **options)
    steps = iter(range(2))
    done = train(lab / "openfield", tmp_path / "moved", resume=True, **options)
    assert train(lab / "openfield", tmp_path / "moved", resume=True, **options) == done
    first, second = (torch.load(tmp_path / n / "model.pth") for n in ("whole", "moved"))
    torch.testing.assert_close(first["state_dict"], second["state_dict"], rtol=0, atol=0)


@pytest.mark.parametrize("forgets", [False, True])
def test_footage_changes_the_model_unless_it_forgets_the_labels(
    lab, tmp_path, monkeypatch, accepting, forgets
):
    def first_model(self, labels, layout, folder, scratch):
        scratch.mkdir()
        for name in ("config.py", "model.pth"):
            shutil.copy(lab / "mouse" / name, scratch)
        (folder / "last_checkpoint").touch()
        return dict(steps=8)

    def adapted(*args, **options):
        (out := args[3]).mkdir()
        (out / "report.html").touch()
        contents = torch.load(args[1])
        contents["state_dict"]["head.final_layer.weight"] *= -1 if forgets else 1.01
        torch.save(contents, out / "adapted.pth")
        return dict(adapted=True, verdict="Kept.")

    monkeypatch.setattr("mmpose_sfda.apis.first_training.FirstTraining.run", first_model)
    monkeypatch.setattr("mmpose_sfda.apis.unlabelled_footage._CHECKED", 2)
    if forgets:
        monkeypatch.setattr("mmpose_sfda.apis.unlabelled_footage.adapt", adapted)
    options = small(lab, iters=8, footage=lab / "openfield/videos", hold_out=0.05)
    summary = train(lab / "openfield", tmp_path / "a", **options)
    same = (tmp_path / "a/model.pth").read_bytes() == (lab / "mouse/model.pth").read_bytes()
    assert same == forgets != summary["footage"]["adapted"], summary["footage"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(hold_out=10), "--hold-out is a share"),
        (dict(backbone="vit_small"), "none of timm's"),
        (dict(input_size=8), "--input-size"),
        (dict(footage="none.mp4"), "does not exist"),
        (dict(val="openfield/labeled-data/day1"), "in both the labels and --val"),
        (dict(backbone="openfield/videos/day2.mp4"), r"day2\.mp4"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_written(lab, monkeypatch, options, message):
    monkeypatch.chdir(lab)
    with pytest.raises(InputError, match=message):
        train("openfield", "refused", **small(lab, **options))
    assert not (lab / "refused").exists()


def test_a_backbone_that_cannot_be_downloaded_says_what_to_fetch(monkeypatch):
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", Mock(side_effect=ConnectionError))
    with pytest.raises(InputError, match=r"timm/resnet34\.tv_in1k/.*--backbone"):
        read_backbone("resnet34")


def test_suggested_frames_are_the_video_s_with_the_model_s_keypoints(lab):
    frames = summary_in(lab / "to_label")["frames"]
    numbers = sorted(each["frame"] for each in frames)
    assert len(set(numbers)) == 20 and np.diff([0, *numbers, 40]).max() < 10
    path = lab / "to_label/labeled-data/day2/CollectedData_model.csv"
    table = pd.read_csv(path, header=[0, 1, 2], index_col=[0, 1, 2])
    assert np.nanmedian(abs(table.to_numpy() - PATH[numbers].reshape(20, -1))) < 2
    for row, image in zip(table.index, read_frames(lab / "openfield/videos/day2.mp4", numbers)):
        np.testing.assert_array_equal(cv2.imread(str(lab.joinpath("to_label", *row))), image)
    assert yaml.safe_load((lab / "to_label/config.yaml").read_text())["bodyparts"] == NAMES
    assert "model-labelled" in read_labels([lab / "to_label"]).notes[0]


def test_what_either_tool_corrects_is_read_back(lab, tmp_path):
    sio = pytest.importorskip("sleap_io")
    suggest(lab / "poses", folder := tmp_path / "a", count=4)
    path = folder / "labeled-data/day2/CollectedData_model.h5"
    table = pd.read_hdf(path)
    table.iloc[0, :2] = 11, 12
    table.to_hdf(path, key="df_with_missing", mode="w")
    os.utime(path.with_suffix(".csv"), (9, 9))
    project = sio.load_slp(str(folder / "labels.slp"))
    assert len(project.suggestions) == 4 and project[2].image.shape[:2] == (120, 160)
    project[2].instances.append(sio.Instance.from_numpy(POSES[1], project.skeleton))
    project.save(str(folder / "labels.v001.slp"))
    labels = read_labels([folder])
    found = {frame.path.name: frame.poses[0, 0, :2] for frame in labels.frames}
    assert sorted(found) == [table.index[0][2], table.index[2][2]]
    np.testing.assert_allclose([found[n] for n in sorted(found)], [[11, 12], POSES[1, 0]])
    assert labels.left_out == {"model-labelled and not corrected": 2}


def test_several_bodies_in_images_make_a_multi_animal_project(tmp_path):
    names = ["a/x.png", "a/x.jpg", "b/a/x.png"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        cv2.imwrite(str(tmp_path / name), picture())
    poses = np.dstack([random_poses(3), np.ones((3, 4))]).reshape(3, -1).tolist()
    results = [dict(file_name=names[n // 2], keypoints=own) for n, own in enumerate(poses)]
    summary = dict(version=1, root=str(tmp_path), images=names, videos={}, links=[])
    (tmp_path / "summary.json").write_text(json.dumps(dict(summary, keypoints=["=1", *NAMES[1:]])))
    (tmp_path / "predictions.json").write_text(json.dumps(results))
    assert len({each["image"] for each in suggest(tmp_path, tmp_path / "out")["frames"]}) == 3
    assert yaml.safe_load((tmp_path / "out/config.yaml").read_text())["multianimalproject"]
    assert ",=1" not in next(tmp_path.glob("out/*/a/*.csv")).read_text()
    labels = read_labels([tmp_path / "out"])
    assert sorted(len(frame.poses) for frame in labels.frames) == [1, 2]
    assert labels.layout.keypoints == ("=1", *NAMES[1:])
    for arguments, message in [(dict(count=0), "--count"), ({}, "not empty")]:
        with pytest.raises(InputError, match=message):
            suggest(tmp_path, tmp_path / "out", **arguments)
    with pytest.raises(InputError, match="holds no poses"):
        suggest(tmp_path / "a", tmp_path / "other")
