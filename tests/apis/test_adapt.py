"""`adapt` and `predict`, as a user calls them."""

import csv
import json
import shutil
import struct
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest
from PIL import Image
from xtcocotools.coco import COCO

from mmpose_sfda.adaptation.mean_teacher_hook import MeanTeacherHook
from mmpose_sfda.apis import adapt, predict
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import locked
from mmpose_sfda.io.images import read_image
from mmpose_sfda.io.videos import describe, video_writer
from mmpose_sfda_cli.main import main
from tests.tiny import runner_for, same_weights

SCRIPT = "<script>alert(1)<%2Fscript><img src=x onerror=alert(1)>.png"


@pytest.fixture
def model(plain_model):
    return plain_model


@pytest.fixture
def images(tiny, tmp_path):
    folder = tmp_path / "mes vidéos"
    folder.mkdir()
    for path in sorted((tiny.root / "target/images").iterdir())[:5]:
        shutil.copy(path, folder)
    return folder


def write_clip(path, images, frames=6):
    image = read_image(next(images.glob("*.*g")))
    with video_writer(path, 25) as write:
        for number in range(frames):
            write(np.roll(image, number, axis=1))
    return path


def results(folder):
    return json.loads((folder / "predictions.json").read_text())


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_mixed_inputs_give_every_result(tiny, model, images, tmp_path, capsys, accepting):
    shutil.copy(next(images.iterdir()), images / SCRIPT)
    (images / "broken.JPG").write_bytes(b"\xff\xd8 not a picture")
    (images / "notes.txt").write_text("stray")
    clip, out = write_clip(tmp_path / "clip.MOV", images), images / "out"
    options = ["--iters", "3", "--boxes", "whole", "--csv", "--video", "--device", "cpu"]
    options += ["--val", str(tiny.root / "target/val.json")]
    main(["adapt", *map(str, [*model, images, clip]), "--out", str(out), *options])

    printed = capsys.readouterr().out
    assert "broken.JPG" in printed and "PCK@0.05" in printed and "mmengine" not in printed
    assert "Iter(train)" in (out / "console.log").read_text()
    summary = json.loads((out / "summary.json").read_text())
    assert (summary["instances"], summary["boxes"]) == (12, ["whole frames"])
    assert list(summary["skipped"]) == [str(images / "broken.JPG")]
    assert [each["frame"] for each in results(out) if "video" in each] == list(range(6))
    assert len({each["image_id"] for each in results(out)}) == 12
    assert describe(out / "videos/clip.MOV.overlay.mp4").frames == 6
    assert "sfda" not in (out / "config.py").read_text()
    before, after = (load_checkpoint(p)["state_dict"] for p in (model[1], out / "adapted.pth"))
    assert not same_weights(before, after)

    page = Page((out / "report.html").read_text())
    assert SCRIPT in page.text and "script" not in page.tags
    assert all(source.startswith("data:image/jpeg") for source in page.sources)
    assert f"{summary['val']['after']['pck']:.1f} after" in page.text

    # The results lie inside the input, and are not taken for footage.
    assert predict(*model, images, tmp_path / "again")["instances"] == 6
    repeated = runner_for(out / "run_config.py", tmp_path / "repeat", {"log_level": "ERROR"})
    assert same_weights(repeated.train().teacher, after)


def test_the_reported_pck_is_the_metrics(tiny, model, images, tmp_path, monkeypatch):
    monkeypatch.setattr("mmpose_sfda.engine.precision.has_bf16", lambda _: False)
    summary = adapt(*model, images, tmp_path / "out", iters=1, val=tiny.root / "target/val.json")
    runner = tiny.runner(tmp_path / "test")
    runner.load_checkpoint(str(tiny.checkpoint))
    assert 0 < summary["val"]["before"]["pck"] == pytest.approx(runner.test()["PCK"], abs=0.7)


def test_labels_in_the_input_or_in_val_change_nothing(tiny, model, tmp_path, accepting):
    data = shutil.copytree(tiny.root / "target", tmp_path / "data")
    coco = json.loads((data / "val.json").read_text())
    for annotation in coco["annotations"]:
        del annotation["keypoints"]
    (data / "bare.json").write_text(json.dumps(coco))
    runs = dict(
        bare=dict(inputs=data / "bare.json"),
        val=dict(inputs=data / "val.json", val=data / "val.json"),
        labelled=dict(inputs=data / "bare.json", labelled=data / "val.json"),
    )
    weights = {}
    for name, options in runs.items():
        adapt(*model, out=tmp_path / name, iters=2, **options)
        weights[name] = load_checkpoint(tmp_path / name / "adapted.pth")["state_dict"]
    assert same_weights(weights["bare"], weights["val"])
    assert not same_weights(weights["bare"], weights["labelled"])
    with pytest.raises(InputError, match="both --labelled and --val"):
        adapt(*model, out=tmp_path / "both", val=data / "val.json", **runs["labelled"])


@pytest.mark.parametrize("recipe", ["maps", "mean-teacher"])
def test_the_papers_recipes_run_under_the_guard(model, images, tmp_path, recipe, accepting):
    summary = adapt(*model, images, tmp_path / "out", iters=3, recipe=recipe)
    assert len(summary["rounds"]) == (3 if recipe == "maps" else 0)
    assert summary["guard"]["chosen"] is not None


@pytest.mark.parametrize("has_labels", [False, True])
def test_ctrl_c_leaves_a_run_that_resumes(
    tiny, model, images, tmp_path, monkeypatch, accepting, capsys, has_labels
):
    labelled = tiny.root / "target/val.json" if has_labels else None
    adapt(*model, images, tmp_path / "unbroken", iters=4, labelled=labelled)
    command = ["adapt", *map(str, [*model, images]), "--out", str(tmp_path / "out"), "--iters", "4"]
    command += ["--labelled", str(labelled)] * has_labels

    stock = MeanTeacherHook.before_train_iter

    def interrupt(self, runner, **given):
        if runner.iter == 2:
            raise KeyboardInterrupt
        stock(self, runner, **given)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(MeanTeacherHook, "before_train_iter", interrupt)
        main(command)
    assert "--resume" in capsys.readouterr().err
    with pytest.raises(SystemExit, match="holds another run"):
        main(command)
    with pytest.raises(SystemExit, match="seed changed"):
        main([*command, "--resume", "--seed", "1"])
    shutil.copy(next(images.iterdir()), images / "new.png")
    with pytest.raises(SystemExit, match="the footage changed"):
        main([*command, "--resume"])
    (images / "new.png").unlink()
    with locked(tmp_path / "out"), pytest.raises(SystemExit, match="Another process"):
        main([*command, "--resume"])
    main([*command, "--resume"])
    assert results(tmp_path / "out") == results(tmp_path / "unbroken")


def test_bad_input_is_refused_and_leaves_the_folder_usable(model, images, tmp_path):
    clip, empty = write_clip(tmp_path / "clip.mp4", images), tmp_path / "empty"
    empty.mkdir()
    (tmp_path / "broken.png").write_text("no")
    other = "mmpose::body_2d_keypoint/rtmpose/coco/rtmpose-t_8xb256-420e_coco-256x192.py"
    for arguments, options, cause in [
        ((*model, empty), {}, "no usable image or video"),
        ((*model, tmp_path / "nowhere"), {}, "does not exist"),
        ((*model, tmp_path / "broken.png"), {}, r"can be read.*broken\.png"),
        ((*model, clip), {}, r"clip\.mp4 needs boxes"),
        ((other, model[1], images), {}, "does not fit"),
        ((*model, images), dict(minutes=-1), "above 0"),
        ((*model, images), dict(minutes=1e-5), "no time to train"),
        ((*model, images), dict(device="cuda:99"), "no device"),
        ((*model, images), dict(detector=model), "no MMDetection model"),
    ]:
        with pytest.raises(InputError, match=cause):
            adapt(*arguments, tmp_path / "out", **options)
    assert adapt(*model, images, tmp_path / "out", iters=1)["instances"] == 5
    with pytest.raises(InputError, match="not empty"):
        adapt(*model, images, images, resume=True)


def test_predictions_load_as_coco_results_and_serve_as_boxes(tiny, model, tmp_path):
    labels = tiny.root / "target/val.json"
    predict(*model, labels, tmp_path / "a")
    loaded = COCO(str(labels)).loadRes(str(tmp_path / "a/predictions.json"))
    assert len(loaded.anns) == len(COCO(str(labels)).anns)
    boxes = tmp_path / "a/predictions.json"
    predict(*model, labels.parent / "images", tmp_path / "b", boxes=boxes)
    first, second = ([each["keypoints"] for each in results(tmp_path / n)] for n in "ab")
    np.testing.assert_allclose(np.median(np.abs(np.subtract(first, second))), 0, atol=0.02)


def test_every_kind_of_image_gives_the_same_pose(model, images, tmp_path):
    grey = cv2.cvtColor(read_image(next(images.iterdir())), cv2.COLOR_BGR2GRAY)[:, 8:]
    folder = tmp_path / "kinds/deep/er"
    folder.mkdir(parents=True)
    Image.fromarray(grey).convert("RGB").save(folder / "plain.BMP")
    Image.fromarray(grey).save(folder / "grey.png")
    Image.fromarray(grey).convert("RGBA").save(folder.parent / "alpha.PNG")
    Image.fromarray(grey.astype(np.uint16) * 257).save(folder / "deep.tif")
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    Image.fromarray(np.rot90(grey)).save(folder / "phone.png", exif=exif)
    (folder / "._grey.png").write_bytes(b"macOS")
    summary = predict(*model, tmp_path / "kinds", tmp_path / "out")
    poses = np.array([each["keypoints"] for each in results(tmp_path / "out")])
    assert len(poses) == 5 and not summary["skipped"] and np.ptp(poses, axis=0).max() < 1e-3


def test_a_phone_clip_is_read_upright(model, images, tmp_path):
    with video_writer(tmp_path / "a.mp4", 25) as write:
        write(np.zeros((32, 64, 3), np.uint8))
    data = (tmp_path / "a.mp4").read_bytes()
    start = data.index(b"tkhd") + 44
    turn = struct.pack(">9i", 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30)
    (tmp_path / "a.mp4").write_bytes(data[:start] + turn + data[start + 36 :])
    predict(*model, tmp_path / "a.mp4", tmp_path / "out", boxes="whole")
    assert results(tmp_path / "out")[0]["bbox"] == [0, 0, 32, 64]


def test_two_bodies_keep_their_columns_in_the_table(model, images, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", images, frames=3)
    left, right = [0, 0, 20, 20], [50, 50, 20, 20]
    listed = [(0, left, 0.9), (0, right, 0.8), (0, [1, 0, 20, 20], 0.7), (0, [30, 0, 9, 9], 0.1)]
    listed += [(2, right, 0.9), (2, left, 0.5)]
    boxes = [dict(video="C:\\clips\\Clip.mp4", frame=n, bbox=b, score=s) for n, b, s in listed]
    (tmp_path / "boxes.json").write_text(json.dumps(boxes), encoding="utf-8-sig")
    predict(*model, clip, tmp_path / "out", boxes=tmp_path / "boxes.json", csv=True)
    assert [each["bbox"] for each in results(tmp_path / "out")] == [left, right, right, left]
    with (tmp_path / "out/videos/clip.mp4.csv").open() as file:
        rows = list(csv.reader(file))
    assert [row[0] for row in rows] == ["scorer", "individuals", "bodyparts", "coords", *"012"]
    assert [row[3] for row in rows[1:4]] == ["individual1", "left_eye", "likelihood"]
    assert set(rows[5][1:]) == {""}
    assert all(float(row[1]) < 35 < float(row[55]) for row in (rows[4], rows[6]))


def test_the_detector_runs_once(model, images, tmp_path, monkeypatch):
    seen = []

    class Detector:
        classes = ("person", "horse")

        def __init__(self, *_):
            self.expect = lambda count: None

        def __call__(self, image):
            seen.append(image.shape)
            return np.array([[0, 0, 40, 40, 0.9, 0], [5, 5, 60, 60, 0.6, 1], [0, 0, 9, 9, 0.2, 1]])

    monkeypatch.setattr("mmpose_sfda.apis.boxes.Detector", Detector)
    inputs = images, write_clip(tmp_path / "clip.mp4", images, frames=2)
    with pytest.raises(InputError, match=r"person, horse.*--category"):
        predict(*model, inputs, tmp_path / "a", detector=model)
    options = dict(detector=model, categories=["Horse"])
    assert predict(*model, inputs, tmp_path / "a", **options)["instances"] == 7
    assert predict(*model, inputs, tmp_path / "b", **options, min_score=0.1)["instances"] == 14
    assert len(seen) == 7 and results(tmp_path / "a")[0]["bbox"] == [5, 5, 55, 55]
