"""Following, tracking and steadying, through `PoseEstimator` and `predict`."""

import importlib.util
import json

import cv2
import numpy as np
import pytest

from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis import PoseEstimator, predict
from mmpose_sfda.apis.box_options import BoxOptions
from mmpose_sfda.errors import InputError
from tests.discs import BLUE, FLOOR, RED, box, frame, save, see_discs


@pytest.fixture(scope="module")
def estimator(plain_model):
    return PoseEstimator(plain_model[0].parent)


@pytest.fixture
def discs(monkeypatch):
    monkeypatch.setattr(Predictor, "predict", see_discs)


def middles(poses):
    """(frames, tracks, 2)"""
    return poses.by_track()[..., :2].mean(axis=2)


def read(folder):
    return json.loads((folder / "predictions.json").read_text())


def test_arrays_give_what_files_give(estimator, plain_model, tmp_path):
    cv2.imwrite(tmp_path / "a.png", image := frame(((60, 70), RED)))
    predict(*plain_model, tmp_path / "a.png", tmp_path / "out", boxes="40,50,45,40")
    [stored], found = read(tmp_path / "out"), estimator.image(image, [[40, 50, 45, 40]])
    np.testing.assert_allclose(found.by_track().ravel(), stored["keypoints"], atol=1e-3)
    assert found.boxes.tolist() == [stored["bbox"]] == [[40, 50, 45, 40]]
    turned = PoseEstimator(config=plain_model[0], checkpoint=plain_model[1], rgb=True)
    assert np.array_equal(turned.image(image[..., ::-1]).raw, estimator.image(image).raw)
    grey = image[..., 0]
    assert np.array_equal(estimator.image(grey).raw, estimator.image(np.dstack([grey] * 3)).raw)
    assert estimator.image(image, []).by_track().shape == (1, 0, len(estimator.names), 3)


def test_bad_arrays_are_refused(estimator):
    image = frame()
    for call, cause in [
        (lambda: estimator.image(image / 255), "must be uint8"),
        (lambda: estimator.image(image.transpose(2, 0, 1)), r"shape \(3, 150, 200\)"),
        (lambda: estimator.image(image, [[1, 2, 3, 4, 0.9]] * 4), r"\(N, 4\)"),
        (lambda: estimator.image(image, [[9, 9, 0, 5]]), "above 0"),
        (lambda: estimator.video([image] * 2, [[[1, 2, 30, 40]]]), "each of 2"),
        (lambda: estimator.video([image, image[:99]], "whole"), "Frame 1 has another size"),
        (lambda: estimator.video([image] * 2), "needs boxes"),
        (lambda: estimator.video(image, "whole"), "must be uint8"),
        (lambda: estimator.video("a.mp4"), "call `predict`"),
        (lambda: estimator.video([image], "190,140,50,50"), "mostly outside .* 200x150"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()


def test_typed_boxes_are_checked():
    for spelling in ("1,2,30,40", "1, 2, 30, 40", "[1 2 30 40]", (1, 2, 30, 40)):
        assert (
            BoxOptions(spelling).fixed == BoxOptions(first_box=spelling).first[0] == [1, 2, 31, 42]
        )
    assert len(BoxOptions(first_box=["1,2,3,4", [5, 6, 7, 8]]).first) == 2
    for options, cause in [
        (dict(boxes="1,2,3"), "no box"),
        (dict(boxes="0.1,0.2,0.5,0.5"), "in pixels"),
        (dict(boxes="1,2,nan,4"), "no box"),
        (dict(boxes="whole", first_box="1,2,3,4"), "only with --boxes follow"),
        (dict(first_box=["1,2,3,4", "a.json"]), "or else one file"),
        (dict(bodies=0), "from 1 to 100"),
    ]:
        with pytest.raises(InputError, match=cause):
            BoxOptions(**options)


def test_follow_finds_a_body_keeps_up_and_finds_it_again(estimator, discs):
    path = np.array([(20 + 7 * n, 30) if n < 14 else (230 - 6 * n, 120) for n in range(32)])
    frames = [frame() if 10 <= n < 14 else frame((at, RED)) for n, at in enumerate(path)]
    found = middles(estimator.video(frames, "follow"))
    assert found.shape == (32, 1, 2) and np.isnan(found[10:14]).all()
    for seen in (slice(10), slice(19, None)):
        assert np.abs(found[seen, 0] - path[seen]).max() < 1.5


def test_follow_takes_no_stranger_for_the_body_that_it_lost(estimator, discs):
    frames = [frame(((150, 100), BLUE), *[((40, 40), RED)] * (n < 3)) for n in range(9)]
    assert estimator.video(frames, first_box=box((40, 40))).frames.tolist() == [0, 1, 2]


def test_follow_keeps_two_bodies_apart_through_a_crossing(estimator, discs):
    paths = np.array([[(40 + 4 * n, 70), (160 - 4 * n, 76)] for n in range(31)])
    frames = [frame((first, RED), (second, BLUE)) for first, second in paths]
    given = middles(estimator.video(frames, first_box=[box(at) for at in paths[0]]))
    assert np.abs(given[-1] - paths[-1]).max() < 1.5
    searched = middles(estimator.video(frames[:2], bodies=2))[0]
    assert np.abs(np.sort(searched, axis=0) - paths[0]).max() < 1.5


def test_follow_begins_at_a_files_first_boxes(plain_model, discs, tmp_path):
    clip = save(tmp_path / "a.mp4", [frame(((50 + 3 * n, 60), RED)) for n in range(8)])
    rows = [dict(video="a.mp4", frame=n, bbox=box(at)) for n, at in ((2, (56, 60)), (5, (150, 20)))]
    (tmp_path / "first.json").write_text(json.dumps(rows))
    predict(*plain_model, clip, tmp_path / "out", first_box=tmp_path / "first.json")
    found = np.array([each["keypoints"] for each in read(tmp_path / "out")])
    assert np.abs(found[:, ::3].mean(axis=1) - (50 + 3 * np.arange(2, 8))).max() < 1.5


@pytest.mark.parametrize("bounce", [False, True])
def test_ids_hold_through_a_crossing(estimator, discs, bounce):
    """Alike bodies are told apart by their course, and those that turn back by their colours."""
    offsets = np.abs(np.arange(-48, 49, 4)) if bounce else np.arange(48, -49, -4)
    paths = np.array([[(100 - each, 70), (100 + each, 74)] for each in offsets])
    frames = [frame((first, RED), (second, BLUE if bounce else RED)) for first, second in paths]
    hidden = np.abs(offsets) < 10  # a detector then gives one box
    boxes = [[box(at) for at in pair[int(one) :]] for pair, one in zip(paths, hidden)]
    found = middles(estimator.video(frames, boxes, fps=25))
    assert found.shape[1] == 2 and np.abs(found[[0, -1]] - paths[[0, -1]]).max() < 1.5


def test_jitter_goes_but_nothing_is_smoothed_across_a_cut_or_a_gap(estimator, monkeypatch):
    def unsure(model, crops):
        found = see_discs(model, crops)
        return found._replace(score=found.score / 3)

    monkeypatch.setattr(Predictor, "predict", unsure)
    true = np.repeat([[60, 60], [66, 60], [60, 60]], 15, axis=0)
    shaken = true + np.random.default_rng(0).integers(-1, 2, true.shape)
    floors = [FLOOR] * 15 + [FLOOR[::-1, ::-1]] * 30
    frames = [frame((at, RED), floor=floor) for at, floor in zip(shaken, floors)]
    boxes = [[] if n == 30 else [box(at)] for n, at in enumerate(true)]
    found = estimator.video(frames, boxes)
    assert found.tracks.tolist() == [0] * 15 + [1] * 29 and 30 not in found.frames
    for part in (slice(15), slice(15, 30), slice(31, None)):
        alone = estimator.video(frames[part], boxes[part])
        np.testing.assert_allclose(
            found.keypoints[np.isin(found.frames, np.arange(45)[part])], alone.keypoints, atol=1e-3
        )
    errors = [
        np.std(each.mean(axis=1) - true[found.frames]) for each in (found.keypoints, found.raw)
    ]
    assert errors[0] < 0.7 * errors[1]
    assert np.array_equal(estimator.video(frames, boxes, smooth=False).keypoints, found.raw)


def test_deeplabcuts_and_sleaps_files_hold_the_poses(plain_model, discs, tmp_path):
    sio, pd = pytest.importorskip("sleap_io"), pytest.importorskip("pandas")
    places = [[(30 + n, 40)] * (n > 0) + [(150, 100 + n)] * (n in (2, 3, 6)) for n in range(8)]
    clip = save(tmp_path / "a.mp4", [frame(*((at, RED) for at in own)) for own in places])
    rows = [
        dict(video="a.mp4", frame=n, bbox=box(at)) for n, own in enumerate(places) for at in own
    ]
    (boxes := tmp_path / "boxes.json").write_text(json.dumps(rows))
    out = tmp_path / "out"
    summary = predict(*plain_model, clip, out, boxes=boxes, csv=True, h5=True, slp=True)
    expected = np.full((8, 2, len(summary["keypoints"]), 3), np.nan)
    for each in read(out):
        expected[each["frame"], each["track_id"]] = np.reshape(each["keypoints"], (-1, 3))
    table = pd.read_hdf(out / "videos/a.mp4.h5", "df_with_missing")
    text = pd.read_csv(out / "videos/a.mp4.csv", header=[0, 1, 2, 3], index_col=0)
    assert table.columns.names == ["scorer", "individuals", "bodyparts", "coords"]
    labels = sio.load_slp(str(out / "videos/a.mp4.slp"))
    assert labels.skeleton.node_names == summary["keypoints"] and labels.video.shape[0] == 8
    assert list(map(list, labels.skeleton.edge_inds)) == summary["links"]
    for values in (table.to_numpy(), text.to_numpy(), labels.numpy(return_confidence=True)):
        np.testing.assert_allclose(values.reshape(expected.shape), expected, atol=1e-3)


def test_a_format_that_cannot_be_written_is_refused_first(monkeypatch, tmp_path):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"--slp needs sleap_io.*hdf5"):
        predict("no.py", "no.pth", "no.mp4", tmp_path, slp=True)
