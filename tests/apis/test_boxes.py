"""Boxes and labels as labs have them: each gives the boxes that were meant, or is refused."""

import json
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from mmpose_sfda.apis.boxes import BoxOptions, find_instances
from mmpose_sfda.apis.labels import read_labelled
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.footage import find_footage
from mmpose_sfda.io.images import write_image
from mmpose_sfda.io.videos import video_writer

SIZE = np.array([320, 240])
NAMES = ["left_shoulder", "left_wrist", "right_ankle", "head_top"]
MODEL = SimpleNamespace(names=NAMES)


def true_boxes(seed=0, count=12):
    """Corners of bodies all over the frame."""
    rng = np.random.default_rng(seed)
    sides = rng.uniform(0.15, 0.5, (count, 2)) * SIZE
    low = rng.random((count, 2)) * (SIZE - 1 - sides)
    return np.c_[low, low + sides]


TRUE = true_boxes()


def xywh(boxes):
    return np.c_[boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]


def centres(boxes):
    return np.c_[(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]


def picture(seed, size=SIZE):
    return cv2.resize(np.random.default_rng(seed).integers(0, 255, (24, 32, 3), np.uint8), size)


def write_images(folder, seed=0, size=SIZE):
    for n in range(len(TRUE)):
        write_image(folder / f"{n}.jpg", picture(100 * seed + n, size))
    return folder


def save(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(contents))
    return path


def coco(bboxes=None, size=SIZE, name="{}.jpg", categories=((1, "person"),), **columns):
    """An annotation for each image. Each of `columns` has a value for each."""
    bboxes = xywh(TRUE) if bboxes is None else bboxes
    width, height = map(int, size)
    return dict(
        images=[
            dict(id=n, file_name=name.format(n), width=width, height=height)
            for n in range(len(bboxes))
        ],
        annotations=[
            dict(image_id=n, category_id=1, bbox=list(bbox))
            | {key: values[n] for key, values in columns.items()}
            for n, bbox in enumerate(bboxes)
        ],
        categories=[dict(id=kind, name=name, keypoints=NAMES) for kind, name in categories],
    )


def results(bboxes=None, name="{}.jpg", **more):
    bboxes = xywh(TRUE) if bboxes is None else bboxes
    return [dict(file_name=name.format(n), bbox=list(b), **more) for n, b in enumerate(bboxes)]


def found(*inputs, human=True, **options):
    return find_instances(find_footage(inputs), BoxOptions(**options), human)[0]


def assert_true(instances, boxes=TRUE):
    np.testing.assert_allclose(instances.rows["box"], boxes, atol=0.01)


@pytest.fixture
def images(tmp_path):
    return write_images(tmp_path / "images")


@pytest.mark.parametrize("seed", range(10))
def test_any_layout_and_unit_is_read_rightly_or_refused(tmp_path, seed):
    for n in range(48):
        cv2.imwrite(str(tmp_path / f"{n}.jpg"), np.zeros((240, 320), np.uint8))
    true, outcomes = true_boxes(seed, 48), []
    for layout in (xywh, np.array, centres):
        for unit in (1, np.tile(SIZE, 2)):
            path = save(tmp_path / "boxes.json", results(layout(true) / unit))
            try:
                assert_true(found(tmp_path, boxes=path), true)
                outcomes.append("read")
            except InputError as error:
                assert "boxes.json" in str(error)
                outcomes.append("refused")
    assert outcomes[0] == outcomes[1] == "read"


def test_corners_are_read_where_the_file_shows_them(images, tmp_path):
    with pytest.raises(InputError, match="none would as corners"):
        found(save(tmp_path / "a.json", coco(TRUE)))
    assert_true(found(save(tmp_path / "a.json", coco(TRUE, area=xywh(TRUE)[:, 2:].prod(axis=1)))))
    assert_true(found(save(tmp_path / "a.json", coco(TRUE, bbox_mode=[0] * 12))))


def test_fractions_that_fit_two_layouts_are_refused(images, tmp_path):
    with pytest.raises(InputError, match=r"0-1 units.*or centres"):
        found(images, boxes=save(tmp_path / "a.json", results([[0.5, 0.5, 0.2, 0.3]])))
    by_area = results([[0.1, 0.1, 0.5, 0.5]], area=128 * 96)
    assert_true(found(images, boxes=save(tmp_path / "a.json", by_area)), [[32, 24, 160, 120]])


def test_boxes_outside_the_frame(images, tmp_path):
    for scale in (1.5, 3):
        with pytest.raises(InputError, match="the footage that they were made for"):
            found(images, boxes=save(tmp_path / "a.json", results(xywh(TRUE) * scale)))
    padded = TRUE + np.array([-30, -30, 30, 30])
    assert_true(found(images, boxes=save(tmp_path / "a.json", results(xywh(padded)))), padded)
    some = np.r_[TRUE[:10], [[-20, 100, 80, 260], [400, 10, 450, 90]]]
    instances = found(images, boxes=save(tmp_path / "a.json", results(xywh(some))))
    assert_true(instances, some[:11])
    assert "1 outside the frame" in instances.footage.skipped[str(tmp_path / "a.json")]


def test_one_scaled_video_among_many_is_noticed(tmp_path):
    listed = []
    for n in range(6):
        with video_writer(tmp_path / f"{n}.mp4", 25) as write:
            write(picture(0, SIZE // (4 if n == 3 else 1)))
        listed.append(dict(video=f"{n}.mp4", frame=0, bbox=[200, 100, 50, 90]))
    with pytest.raises(InputError, match=r"3\.mp4, which is 80x60"):
        found(tmp_path, boxes=save(tmp_path / "a.json", listed))


@pytest.mark.parametrize("scale", [0.5, 1.5, 4])
def test_boxes_and_labels_of_a_scaled_copy_are_scaled(images, tmp_path, scale):
    points = np.tile(np.c_[TRUE[:, :2] * scale, [2] * 12], 4).tolist()
    path = save(tmp_path / "a.json", coco(xywh(TRUE) * scale, SIZE * scale, keypoints=points))
    assert_true(found(path))
    labels = read_labelled(path, MODEL, BoxOptions()).rows["keypoints"]
    np.testing.assert_allclose(labels[:, 3, :2], TRUE[:, :2], atol=0.01)


def test_a_wrong_size_is_ignored_or_refused(images, tmp_path):
    assert_true(found(save(tmp_path / "a.json", coco(size=SIZE[::-1]))))
    for size in (SIZE * 2, (640, 640)):
        with pytest.raises(InputError, match=r"upright it is 320x240"):
            found(save(tmp_path / "a.json", coco(size=size)))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_boxes_on_a_photo_that_exif_turns(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(picture(0)).save(tmp_path / f"0.{suffix}", exif=exif)
    name = f"{{}}.{suffix}"
    instances = found(save(tmp_path / "a.json", coco([[9, 250, 50, 60]], SIZE[::-1], name)))
    [(image, rows)] = instances.images()
    assert image.shape[:2] == (320, 240) and rows["box"].tolist() == [[9, 250, 59, 310]]
    with pytest.raises(InputError, match="upright it is 240x320"):
        found(save(tmp_path / "a.json", coco([[250, 9, 60, 50]], SIZE, name)))


def test_boxes_on_a_tiff_of_floats_are_scaled_too(tmp_path):
    cv2.imwrite(str(tmp_path / "0.tif"), picture(0).mean(axis=2) / 255)
    path = save(tmp_path / "a.json", coco([[400, 200, 100, 200]], SIZE * 2, "{}.tif"))
    assert_true(found(path), [[200, 100, 250, 200]])


@pytest.mark.parametrize("name", ["a/{}.jpg", "/old/a/{}.jpg", "D:\\a\\{}.jpg", "../a/{}.jpg"])
def test_another_folders_boxes_are_not_taken(tmp_path, name):
    path = save(tmp_path / "boxes/a.json", results(name=name))
    with pytest.raises(InputError, match="in another folder"):
        found(write_images(tmp_path / "b", 1), boxes=path)
    assert_true(found(write_images(tmp_path / "a"), boxes=path))
    both = results(name=name) + results(xywh(true_boxes(1)), "b/{}.jpg")
    assert_true(found(tmp_path / "b", boxes=save(path, both)), true_boxes(1))


@pytest.mark.parametrize("kind", ["annotations", "results", "predictions"])
def test_bare_names_fit_a_copy_but_not_a_namesake(tmp_path, kind):
    own = write_images(tmp_path / "a")
    path = save(own / "boxes.json", coco() if kind == "annotations" else results())
    if kind == "predictions":
        path = save(tmp_path / "out/predictions.json", results())
        save(tmp_path / "out/summary.json", dict(root=str(own)))
        (tmp_path / "out/.mmpose-sfda").touch()
    with pytest.raises(InputError, match="shows something else"):
        found(write_images(tmp_path / "b", 1), boxes=path)
    for n in range(12):
        write_image(tmp_path / f"dark/{n}.jpg", picture(n) // 3)
    assert_true(found(tmp_path / "dark", boxes=path))


@pytest.mark.parametrize(
    ("file", "folder", "name"),
    [
        ("annotations/person_keypoints_default.json", "images/default", "{}.jpg"),  # CVAT
        ("annotations/instances_my_val.json", "images/my_val", "{}.jpg"),  # Datumaro
        ("annotations/instances_val.json", "images", "{}.jpg"),  # with --merge-images
        ("annotations/person_keypoints_val2017.json", "val2017", "{}.jpg"),  # COCO
        ("result.json", "images", "images\\{}.jpg"),  # Label Studio
        ("result.json", "images", "../../label-studio/media/upload/3/{}.jpg"),
        ("result.json", "images", "/data/local-files/?d=cam%201/{}.jpg"),
        ("valid/_annotations.coco.json", "valid", "{}.jpg"),  # Roboflow
    ],
)
def test_an_export_finds_its_own_images(tmp_path, file, folder, name):
    write_images(tmp_path / folder)
    write_images(tmp_path / "images/train", 1)
    (tmp_path / folder / "5.jpg").unlink()
    instances = found(save(tmp_path / file, coco(name=name)))
    assert {clip.path.parent for clip in instances.footage.clips[:5]} == {tmp_path / folder}
    assert len(list(instances.images())) == 11


def test_another_subsets_images_are_not_taken(tmp_path):
    write_images(tmp_path / "images/train")
    with pytest.raises(InputError, match="No image"):
        found(save(tmp_path / "annotations/instances_val.json", coco()))


@pytest.mark.parametrize("wanted", ["horse", "Horse", 17, "17", np.int64(17), ("horse",), {17}])
def test_a_category_by_name_or_id_keeps_its_id(images, tmp_path, wanted):
    contents = coco(categories=[(1, "person"), (17, "horse")], category_id=[1, 17] * 6)
    instances = found(save(tmp_path / "a.json", contents), categories=wanted)
    assert_true(instances, TRUE[1::2])
    assert set(instances.rows["category"]) == {17}


def test_a_category_that_is_not_there_is_refused(images, tmp_path):
    cars = save(tmp_path / "cars.json", coco(categories=[(1, "car")]))
    unnamed = save(tmp_path / "unnamed.json", results(category_id=3))
    empty = save(tmp_path / "empty.json", coco(categories=[(1, "cart"), (2, "person")]))
    for path, wanted in [(cars, "person"), (cars, None), (unnamed, "person"), (empty, None)]:
        with pytest.raises(InputError, match=r"categories (car|3).*--category"):
            found(images, boxes=path, categories=wanted)
    with pytest.raises(InputError, match="no category 'hrose'"):
        found(cars, categories=["car", "hrose"])
    elsewhere = coco(categories=[(1, "car"), (2, "person")], category_id=[1] * 11 + [2])
    with pytest.raises(InputError, match="no box of person"):
        found(images / "0.jpg", boxes=save(tmp_path / "a.json", elsewhere))
    assert_true(found(cars, human=False))
    assert_true(found(images, boxes=save(unnamed, results(category_id=0)), categories="person"))


def test_roboflows_project_is_no_category(images, tmp_path):
    contents = coco(categories=[(1, "player")])
    contents["categories"].insert(0, dict(id=0, name="person", supercategory="none"))
    assert_true(found(save(tmp_path / "a.json", contents)))


def test_whole_frames_and_a_detector_replace_a_coco_inputs_boxes(images, tmp_path, monkeypatch):
    class Detector:
        classes = ("person", "horse")

        def __init__(self, *_):
            self.expect = lambda count: None

        def __call__(self, _):
            return np.array([[1, 2, 30, 40, 0.9, 0], [5, 6, 70, 80, 0.9, 1]])

    monkeypatch.setattr("mmpose_sfda.apis.boxes.Detector", Detector)
    path = save(tmp_path / "a.json", coco(categories=[(4, "horse")], category_id=[4] * 12))
    whole = found(path, boxes="whole", human=False).rows
    assert len(whole) == 12 and np.isnan(whole["box"]).all() and set(whole["category"]) == {4}
    (config := tmp_path / "detector.py").write_text("model = dict()")
    detected = found(path, detector=(config, config), categories="horse")
    assert_true(detected, [[5, 6, 70, 80]] * 12)
    assert set(detected.rows["category"]) == {4}
    for wanted, cause in [(1, "by name"), (["horse", "zebar"], "no category 'zebar'")]:
        with pytest.raises(InputError, match=cause):
            found(path, detector=(config, config), categories=wanted)


def test_options_are_checked_and_equal_ones_are_equal(tmp_path):
    assert BoxOptions(categories="horse") == BoxOptions(categories=iter(["horse"]))
    assert BoxOptions(categories=(3, "a")).categories == ["3", "a"]
    assert BoxOptions(categories=[], detector=("a", "b")) == BoxOptions(detector=["a", "b"])
    for options, cause in [
        (dict(detector="ab"), "a config and a checkpoint"),
        (dict(detector=Path("a")), "a config and a checkpoint"),
        (dict(detector=["a"]), "a config and a checkpoint"),
        (dict(boxes=["a.json"]), "one file"),
        (dict(boxes=tmp_path / "a.json"), r"--boxes.*a\.json does not exist\. Check the path\.$"),
        (dict(boxes=tmp_path), "is a folder"),
        (dict(categories=[["a"]]), "names or ids"),
        (dict(min_score="high"), "a number"),
    ]:
        with pytest.raises(InputError, match=cause):
            BoxOptions(**options)


def test_labels_are_matched_and_accounted_for(images, tmp_path, capsys):
    points = [[50, 60, 2, 0, 0, 0, 90, 150, 1, 70, 70, 2]] * 12
    points[0] = [0] * 9 + [70, 70, 2]
    points[1] = [50, 60, 2, None, None, 0, float("nan"), 0, 2, 0, 0, 0]
    boxes = [[], [0, 0, 0, 0], [], *xywh(TRUE)[3:]]
    contents = coco(boxes, keypoints=points, iscrowd=[0] * 11 + [1])
    contents["categories"][0] |= dict(name="default", keypoints=["Rankle", "lwri", "Lsho", "tail"])
    del contents["annotations"][2]["bbox"]
    (images / "3.jpg").unlink()
    (images / "4.jpg").write_text("damaged")
    path = save(tmp_path / "a.json", contents)
    labelled = read_labelled(path, MODEL, BoxOptions(categories="person"))
    assert labelled.rows["clip"].tolist() == [1, 2, 5, 6, 7, 8, 9, 10]
    assert labelled.rows["box"][:2].tolist() == [[0, 0, 319, 239], [50, 60, 90, 150]]
    assert labelled.rows["keypoints"][1].tolist() == [[90, 150, 1], [0] * 3, [50, 60, 2], [0] * 3]
    printed = capsys.readouterr().out
    assert "8 of 12 instances, in 8 of 12 images, for 2 of the model's 4 keypoints" in printed
    assert "2 in images that are missing" in printed and "lacks: tail." in printed
    use = json.loads(json.dumps(asdict(labelled.use)))
    assert sum(use["left_out"].values()) == 4
    assert use["unlabelled_keypoints"] == ["left_wrist", "head_top"]

    contents["categories"][0]["keypoints"] = list("1234")
    with pytest.raises(InputError, match="names none of the model's keypoints"):
        read_labelled(save(path, contents), MODEL, BoxOptions())


def test_labels_in_fractions_are_scaled(images, tmp_path):
    points = np.c_[TRUE[:, :2] / SIZE, [2] * 12, TRUE[:, 2:] / SIZE, [2] * 12, np.zeros((12, 6))]
    for boxes in (xywh(TRUE), xywh(TRUE) / np.tile(SIZE, 2), [[]] * 12):
        path = save(tmp_path / "a.json", coco(boxes, keypoints=points.tolist()))
        labelled = read_labelled(path, MODEL, BoxOptions())
        assert_true(labelled)
        corners = labelled.rows["keypoints"][:, :2, :2].reshape(-1, 4)
        np.testing.assert_allclose(corners, TRUE, atol=0.01)
