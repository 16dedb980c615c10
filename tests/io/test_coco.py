import json

import numpy as np
import pytest

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.coco import read_boxes
from mmpose_sfda.io.files import atomic
from mmpose_sfda.io.images import write_image


@pytest.fixture
def image(tmp_path):
    write_image(tmp_path / "images/é 1.jpg", np.zeros((50, 100, 3), np.uint8))


def coco(**annotation):
    return dict(
        images=[dict(id=7, file_name="é 1.jpg", width=100, height=50)],
        annotations=[{"id": 1, "image_id": 7, "bbox": [40, 20, 30, 40], **annotation}],
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_boxes_are_read_and_clipped(tmp_path, image, encoding):
    path = tmp_path / "boxes.json"
    path.write_text(json.dumps(coco(image_id="7"), ensure_ascii=False), encoding=encoding)
    [box] = read_boxes(path)
    assert box.xyxy.tolist() == [40, 20, 70, 49]
    assert box.path == tmp_path / "images/é 1.jpg"
    (tmp_path / "é 1.jpg").touch()
    assert read_boxes(path)[0].path == tmp_path / "é 1.jpg"


@pytest.mark.parametrize("change", [dict(iscrowd=1), dict(bbox=[5, 5, 0, 9]), dict(iscrowd="True")])
def test_crowds_and_empty_boxes_are_dropped(tmp_path, change):
    (tmp_path / "a.json").write_text(json.dumps(coco(**change)))
    assert read_boxes(tmp_path / "a.json") == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("[]", "not a COCO annotation file"),
        ("", "is empty"),
        (json.dumps(coco(image_id=8)), "no image has this image_id"),
        (json.dumps(coco(bbox=[1, 2, 3])), "bbox of"),
        (json.dumps(coco(bbox=[1, 2, 3, float("nan")])), "not finite"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, cause):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(InputError, match=rf"bad\.json.*{cause}"):
        read_boxes(tmp_path / "bad.json")


def test_any_damage_gives_boxes_or_a_clear_error(tmp_path, image):
    rng = np.random.default_rng(0)
    junk = [None, "", "x", -1, 1e30, [], {}, [[1]], True, [1, 2, 3, "4"]]
    outcomes = set()
    for _ in range(300):
        data = coco()
        entry = data[rng.choice(["images", "annotations"])][0]
        entry[rng.choice(list(entry))] = junk[rng.integers(len(junk))]
        (tmp_path / "a.json").write_text(json.dumps(data))
        try:
            boxes = read_boxes(tmp_path / "a.json")
        except InputError:
            outcomes.add("refused")
        else:
            outcomes.add("read")
            assert all((box.xyxy[2:] > box.xyxy[:2]).all() for box in boxes)
    assert outcomes == {"read", "refused"}


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="full"), atomic(tmp_path / "a") as scratch:
        scratch.write_text("half")
        raise OSError("disk full")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("a", "old")]
