"""Runs the commands of the how-to pages. Stand-ins take the place of the released models."""

import re
import shlex

import cv2
import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist

from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis.models import ModelChoice
from mmpose_sfda.engine.run_config import write_config
from mmpose_sfda.io.instances import Instances
from mmpose_sfda.io.predictions import Predictions
from mmpose_sfda.io.source_config import read_config
from mmpose_sfda.skeletons.humans import OPENPOSE18
from mmpose_sfda_cli.main import main
from tests.discs import BLUE, FLOOR, RED, bright, frame, save, see_discs
from tests.rigs import SIZE, stage
from tests.test_docs import blocks
from tests.tiny import ROOT


class DiscDetector:
    classes = ("person",)

    def __init__(self, *_):
        self.expect = lambda count: None

    def __call__(self, image):
        facts = cv2.connectedComponentsWithStats(bright(image))[2][1:]
        return np.array([[x, y, x + w, y + h, 0.9, 0] for x, y, w, h, _ in facts]).reshape(-1, 6)


@pytest.fixture
def run(plain_model, tmp_path, monkeypatch):
    """Runs a page's commands in an empty folder, where every name means a small model of people."""
    config, files = read_config(plain_model[0]), (tmp_path / "a.py", tmp_path / "a.pth")
    config.test_dataloader.dataset.metainfo = OPENPOSE18.metainfo()
    write_config(config, files[0])
    torch.save(torch.load(plain_model[1])["state_dict"], files[1])
    choice = ModelChoice(*files, dict(detector=list(map(str, files)), classes=[0]))
    monkeypatch.setattr("mmpose_sfda.apis.models._released", lambda name: choice)
    monkeypatch.setattr("mmpose_sfda.apis.boxes.Detector", DiscDetector)
    monkeypatch.chdir(tmp_path)

    def commands(page):
        text = "".join(blocks(ROOT / "docs" / page, "bash"))
        for line in re.findall("^mmpose-sfda (.*)", text, re.MULTILINE):
            main(shlex.split(line) + ["--iters", "1"] * line.startswith("adapt"))

    return commands


def test_people_in_sports_video(run, tmp_path, monkeypatch):
    pd = pytest.importorskip("pandas")
    monkeypatch.setattr(Predictor, "predict", see_discs)
    floor = cv2.resize(FLOOR, (640, 480))
    frames = [frame(((500 + 3 * n, 300), RED), ((90, 80), BLUE), floor=floor) for n in range(7)]
    for name in ("match/a.mp4", "next_match.mp4"):
        save(tmp_path / name, frames)
    run("sports.md")
    for folder, name in (("poses", "a"), ("adapted", "a"), ("next_poses", "next_match")):
        table = pd.read_csv(f"{folder}/videos/{name}.mp4.csv", header=[0, 1, 2, 3], index_col=0)
        middles = np.sort(table.to_numpy().reshape(7, 2, 18, 3)[..., 0].mean(axis=2), axis=1)
        np.testing.assert_allclose(middles, [[90, 500 + 3 * n] for n in range(7)], atol=1)
    names = dict(frames=frames)
    for page in ("sports.md", "python.md"):
        exec(*blocks(ROOT / "docs" / page, "python"), names)
    assert names["speed"][4:].mean() == pytest.approx(3, abs=1)
    assert names["tracks"].shape == (7, 2, 18, 3) and len(names["poses"].boxes) == 2


def test_a_rig_into_opensim(run, tmp_path, monkeypatch):
    def poses(model, instances):
        rows = np.concatenate([rows for _, rows in instances.images()])
        found = [seen[clip][number][0] for clip, number in rows[["clip", "frame"]]]
        return Predictions(Instances(instances.footage, rows), np.float32(found))

    truth = stage(views=3, frames=60, people=1)
    seen, floor = truth.detections(), cv2.resize(FLOOR, SIZE)
    for view, own in enumerate(seen):
        middles = (np.median(each[0, :, :2], axis=0) for each in own)
        save(
            tmp_path / f"videos/cam{view + 1}.mp4",
            (frame((at, RED), floor=floor) for at in middles),
        )
    monkeypatch.setattr("mmpose_sfda.apis.finding.run_model", poses)
    run("opensim.md")
    lines = (tmp_path / "poses3d/person_0.trc").read_text().splitlines()
    names, rows = lines[3].split()[2:], np.loadtxt(lines[5:])
    found = rows[:, 2:].reshape(60, -1, 3)[:, [names.index("RKnee"), names.index("LShoulder")]]
    true = truth.joints[
        :, 0, [OPENPOSE18.keypoints.index(n) for n in ("right_knee", "left_shoulder")]
    ]
    ours, theirs = (pdist(each.reshape(-1, 3)) for each in (found, true / 1000))
    errors = np.abs(ours * theirs.sum() / ours.sum() - theirs)  # whatever its axes
    assert np.quantile(errors, 0.9) < 0.03  # the 2D poses have outliers
    assert 0.7 < np.diff(found[..., 1], axis=1).mean() < 1.2  # metres, with y up
