import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.calibration import CALIBRATIONS, read_calibration
from mmpose_sfda.io.formats import FormatTable

EXAMPLE = Path(__file__).parents[2] / "examples/calibration_format.py"


def test_the_latest_format_that_matches_wins_and_a_refusal_lists_the_table():
    table = FormatTable[str]("note")
    table.register("Plain", ".txt", ".TXT.gz")(str)
    table.register("Diary", ".txt", recognise=lambda path: path.stem == "diary")(repr)
    names = [table.find(Path(name)).name for name in ("a.TXT", "diary.txt", "diary.txt.gz")]
    assert names == ["Plain", "Diary", "Plain"] and table["Diary"].read is repr
    with pytest.raises(InputError, match=r"a.doc is no note.*Diary \(.txt\), Plain \(.txt, "):
        table.find(Path("a.doc"))
    with pytest.raises(InputError, match="'Plain' or 'Diary', not 'Rich'"):
        table["Rich"]
    with pytest.raises(InputError, match="any file"):
        table.register("Greedy")


def test_the_example_adds_a_calibration_format(tmp_path, monkeypatch):
    poses = np.array([[1.9, 0.5, -0.4, 0.1, 0.9, 4.2], [1.6, -1.1, 0.8, -0.2, 1.0, 3.9]])
    rows = [f"cam{n},641,481,500,{','.join(map(str, pose))}" for n, pose in enumerate(poses)]
    path = tmp_path / "lab.csv"
    path.write_text("\n".join(["name,width,height,focal,rx,ry,rz,tx,ty,tz", *rows]))
    with pytest.raises(InputError, match=r"Anipose \(.toml\), Caliscope"):
        read_calibration(path)

    monkeypatch.setattr(CALIBRATIONS, "_formats", dict(CALIBRATIONS._formats))
    runpy.run_path(str(EXAMPLE))
    calibration = read_calibration(path)
    assert calibration.format == "Lab table" and len(EXAMPLE.read_text().splitlines()) < 60
    metres = np.random.default_rng(0).uniform(-1, 1, (5, 3))
    found = calibration.rig.project(torch.tensor(metres * 1000).float())[0]
    matrix = np.array([[500.0, 0, 320], [0, 500, 240], [0, 0, 1]])
    for pixels, pose in zip(found, poses):
        expected = cv2.projectPoints(metres, pose[:3], pose[3:], matrix, None)[0][:, 0]
        np.testing.assert_allclose(pixels, expected, atol=0.01)
