"""Tables and calibrations with odd names, or of a size that no real one has."""

import json

import pytest

from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.geometry.clocks import Clock
from mmpose_sfda.io.calibrated_rig import read_clocks, write_calibrated_rig
from mmpose_sfda.io.calibration import read_calibration
from mmpose_sfda.io.labels import coco, read_labels
from mmpose_sfda.io.poses2d import read_poses2d
from mmpose_sfda.synthetic.scenes import ring_rig

MANY = [f"k{n}" for n in range(1001)]


def header(names):
    return f"bodyparts{''.join(f',{n},{n}' for n in names)}\ncoords{',x,y' * len(names)}\n"


def test_a_name_that_was_kept_from_being_a_formula_reads_back(tmp_path):
    (tmp_path / "a.csv").write_text(header(["'=1+1", "'tis"]) + "0,1,2,3,4\n")
    assert read_poses2d(tmp_path / "a.csv").layout.keypoints == ("=1+1", "'tis")


def test_any_cameras_names_read_back(tmp_path):
    rig = Rig(('=a"]\n[b', "metadata", "<i>.\\😀"), ring_rig(3, (64, 48)).cameras)
    write_calibrated_rig(path := tmp_path / "a.toml", rig, [Clock()] * 3, 1.0)
    assert read_calibration(path).rig.names == tuple(read_clocks(path)) == rig.names


def test_too_many_keypoints_are_refused_before_the_rest_is_read(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text(header(MANY) + "0.png,no number\n")
    monkeypatch.delattr(coco, "match_names")
    body = dict(image_id=1, category_id=1, bbox=[1, 1, 5, 5], keypoints=[1, 1, 2] * len(MANY))
    contents = dict(images=[dict(id=1, file_name="a.png")], annotations=[body])
    for name, keypoints in {"a.json": MANY, "b.json": []}.items():
        category = dict(id=1, name="a", keypoints=keypoints)
        (tmp_path / name).write_text(json.dumps(contents | dict(categories=[category])))
    for name in ("a.csv", "a.json", "b.json"):
        with pytest.raises(InputError, match="over 1000 keypoints"):
            read_labels([tmp_path / name])


def test_an_endless_line_is_not_read_whole(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(1 << 25)
    with pytest.raises(InputError, match="a line has over"):
        read_labels([tmp_path / "a.csv"])
