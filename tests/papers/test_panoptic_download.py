"""Panoptic as its toolbox leaves it on disk."""

import shutil

import pytest

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.images import read_image, write_image
from mmpose_sfda.papers.voxelpose_da.datasets import panoptic
from mmpose_sfda.papers.voxelpose_da.datasets.panoptic import PanopticDataset

WHOLE, DAMAGED = "160906_band1", "160906_band3"


@pytest.fixture
def root(layouts, tmp_path, monkeypatch):
    """Two sequences, each with people in frames 0 and 3. Frame 3 lacks camera 12."""
    for name in (WHOLE, DAMAGED):
        folder = shutil.copytree(layouts.root / "panoptic" / WHOLE, tmp_path / name)
        (folder / f"calibration_{WHOLE}.json").rename(folder / f"calibration_{name}.json")
    monkeypatch.setitem(panoptic.SEQUENCES, "train", f"{WHOLE} {DAMAGED}")
    return tmp_path


def views(root, **options):
    """Each frame, such as `1_3:x.x` for frame 3 of band1 without its second view."""
    return [
        f"{frame.name[11]}_{frame.name[-1]}:" + "".join("x" if i else "." for i in frame.images)
        for frame in PanopticDataset(str(root), **options).frames
    ]


def empty(folder):
    shutil.rmtree(folder)
    folder.mkdir()  # the toolbox makes it before ffmpeg fails


def test_the_damaged_camera_stops_nothing(root):
    empty(root / DAMAGED / "hdImgs/00_03")
    assert views(root) == ["1_0:xxx", "1_3:x.x", "3_0:.xx"]
    assert views(root, sequences=[DAMAGED]) == ["3_0:.xx"]
    assert views(root, views=(3, 23)) == ["1_0:xx", "1_3:xx"]
    assert PanopticDataset(str(root))[2]["present"].tolist() == [False, True, True]
    shutil.rmtree(root / DAMAGED)
    assert views(root) == ["1_0:xxx", "1_3:x.x"]


def test_another_lost_camera_stops_a_test_but_not_training(root):
    empty(root / WHOLE / "hdImgs/00_23")
    assert views(root) == ["1_0:xx.", "3_0:xxx", "3_3:x.x"]
    with pytest.raises(InputError, match="band1 has no image from 00_23"):
        views(root, split="test", sequences=[WHOLE, DAMAGED])
    empty(root / DAMAGED / "hdImgs/00_23")
    with pytest.raises(InputError, match="no image from 00_23"):
        views(root)


def test_poses_one_folder_deeper_png_images_and_empty_files(root):
    poses = root / WHOLE / "hdPose3d_stage1_coco19"
    deeper = poses.rename(root / "hd")
    poses.mkdir()
    deeper.rename(poses / "hd")
    for path in list((root / WHOLE).glob("hdImgs/*/*.jpg")):
        write_image(path.with_suffix(".png"), read_image(path))
        path.unlink()
    assert views(root) == ["1_0:xxx", "1_3:x.x", "3_0:xxx", "3_3:x.x"]
    (root / DAMAGED / "hdPose3d_stage1_coco19/body3DScene_00000003.json").write_bytes(b"")
    (root / DAMAGED / "hdImgs/00_23/00_23_00000000.jpg").write_bytes(b"")
    assert views(root) == ["1_0:xxx", "1_3:x.x", "3_0:xx."]


def test_an_archive_that_was_not_unpacked_is_named(root):
    shutil.rmtree(root / WHOLE / "hdPose3d_stage1_coco19")
    with pytest.raises(InputError, match=r"band1 has no poses: .*extractAll"):
        views(root)
