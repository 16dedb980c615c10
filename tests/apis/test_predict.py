import csv
import json
from fractions import Fraction

import cv2
import numpy as np
import pytest

from mmpose_sfda.apis import export, predict
from mmpose_sfda.apis.predicting import PredictSummary
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.videos import describe
from tests.films import film, picture

KEPT = [0, 1, 2, 3, 4, 8, 9, 10]


@pytest.fixture(scope="module")
def model(tiny, tmp_path_factory):
    return export(
        tiny.root / "run/run_config.py", tiny.checkpoint, tmp_path_factory.mktemp("model")
    )


def read(path, **options):
    text = path.read_text()
    return (
        json.loads(text) if path.suffix == ".json" else [*csv.reader(text.splitlines(), **options)]
    )


def test_every_result_keeps_the_frames_numbers_and_times(model, tmp_path):
    clip, out = film(tmp_path / "a.mp4", KEPT, rate=Fraction(75013, 100)), tmp_path / "out"
    summary = predict(*model, clip, out, boxes="whole", csv=True, video=True)
    assert (
        summary == read(out / "summary.json") and set(summary) == PredictSummary.__required_keys__
    )
    assert not summary["skipped"] and summary["videos"]["a.mp4"] == dict(
        frames=11,
        fps=750.13,
        size=[128, 64],
        duration=round(11 / 750.13, 6),
        dropped=[[5, 7]],
        cuts=[],
        tracks=1,
    )
    results = read(out / "predictions.json")
    moments = [(n, round(n / 750.13, 6), 0) for n in KEPT]
    assert [(each["frame"], each["time"], each["track_id"]) for each in results] == moments
    table = read(out / "videos/a.mp4.csv")[3:]
    assert [int(row[0]) for row in table if row[1]] == KEPT and len(table) == 11
    assert list(map(float, table[8][1:])) == results[5]["keypoints"]
    times = read(out / "videos/a.mp4.times.tsv", delimiter="\t")[1:]
    assert [(int(n), float(t), 0) for n, t in times if t] == moments and len(times) == 11
    overlay = describe(out / "videos/a.mp4.overlay.mp4")
    assert overlay.numbers.tolist() == KEPT and overlay.fps == pytest.approx(750.13)


def test_boxes_that_count_only_the_decoded_frames_are_refused(model, tmp_path):
    boxes = [dict(video="a.mp4", frame=n, bbox=[9, 9, 20, 30]) for n in range(len(KEPT))]
    (tmp_path / "boxes.json").write_text(json.dumps(boxes))
    clip = film(tmp_path / "a.mp4", KEPT)
    with pytest.raises(InputError, match=r"frame 5 of .*a\.mp4, which was dropped"):
        predict(*model, clip, tmp_path / "out", boxes=tmp_path / "boxes.json")


def test_tracks_follow_bodies_and_results_keep_their_category(model, tmp_path):
    boxes = [
        dict(video="a.mp4", frame=n, bbox=[x + n, 9, 20, 30], score=score, category_id=7)
        for n in KEPT
        for x, score in ((0, 0.6), (90, 0.5 + 0.2 * (n % 2)))
        if (n, x) != (3, 0)
    ]
    (tmp_path / "boxes.json").write_text(json.dumps(boxes))
    predict(*model, film(tmp_path / "a.mp4", KEPT), tmp_path / "out", boxes=tmp_path / "boxes.json")
    results = read(tmp_path / "out/predictions.json")
    bodies = {
        (each["bbox"][0] - each["frame"], each["track_id"], each["category_id"]) for each in results
    }
    assert bodies == {(0, 0, 7), (90, 1, 7)} and len(results) == 15


def test_a_stack_without_a_rate_has_poses_but_no_times(model, tmp_path):
    cv2.imwritemulti(tmp_path / "a.tif", [picture(n) * np.uint16(16) for n in range(3)])
    cv2.imwrite(tmp_path / "b.png", picture(2))
    summary = predict(*model, tmp_path, tmp_path / "out", boxes="whole", csv=True, video=True)
    *pages, still = read(tmp_path / "out/predictions.json")
    assert [(each["frame"], each["time"]) for each in pages] == [(0, None), (1, None), (2, None)]
    np.testing.assert_allclose(pages[2]["keypoints"], still["keypoints"], atol=0.01)
    assert summary["videos"]["a.tif"]["fps"] is None and not summary["skipped"]
    assert describe(tmp_path / "out/videos/a.tif.overlay.mp4").frames == 3


def test_a_failed_overlay_costs_nothing_else(model, tmp_path, monkeypatch):
    def fail(image, *_):
        if not calls:
            calls.append(1)
            raise MemoryError("No room.")
        return image

    calls, out = [], tmp_path / "out"
    monkeypatch.setattr("mmpose_sfda.apis.predicting.overlay_all", fail)
    clips = [film(tmp_path / name, range(3)) for name in ("a.mp4", "b.mp4")]
    summary = predict(*model, clips, out, boxes="whole", csv=True, video=True)
    assert "No room." in summary["skipped"][str(out / "videos/a.mp4.overlay.mp4")]
    assert len(read(out / "predictions.json")) == 6
    assert sorted(path.name for path in (out / "videos").iterdir()) == [
        *("a.mp4.csv", "a.mp4.times.tsv"),
        *("b.mp4.csv", "b.mp4.overlay.mp4", "b.mp4.times.tsv"),
    ]
