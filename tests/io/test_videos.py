"""Each frame keeps its number and its time, whatever the file has been through."""

import re
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.footage import find_footage, is_video
from mmpose_sfda.io.timeline import number_frames
from mmpose_sfda.io.videos import describe, read_frame, read_frames, video_writer
from tests.films import damage, film, number_in, picture

KINDS = [
    *(("libx264", suffix) for suffix in ("mp4", "mkv", "avi", "ts", "flv")),
    *(("mpeg4", "avi"), ("mjpeg", "avi"), ("mjpeg", "mkv"), ("mjpeg", "mov")),
]


def shown(path):
    """The number that each frame shows, by the number that it is given."""
    numbers = range(describe(path).frames)
    images = zip(numbers, read_frames(path, numbers))
    return {number: number_in(image) for number, image in images if image is not None}


def read_all(path):
    footage = find_footage([path])
    frames = footage.read((0, number) for number in range(footage.clips[0].frames))
    return {n: number_in(image) for _, n, image in frames}, " ".join(footage.skipped.values())


@pytest.mark.parametrize(("codec", "suffix"), KINDS)
def test_dropped_frames_leave_a_gap(tmp_path, codec, suffix):
    kept = [*range(20), *range(40, 51), *range(52, 60)]
    path = film(tmp_path / f"a.{suffix}", kept, codec)
    video = describe(path)
    assert (video.frames, video.fps, video.gaps) == (60, 25, [[20, 39], [51, 51]])
    np.testing.assert_allclose(video.time_of([-5, 30, 40, 70]), [-0.2, 1.2, 1.6, 2.8])
    assert read_all(path) == ({n: n for n in kept}, "")


@pytest.mark.parametrize(("codec", "suffix"), KINDS)
def test_damage_shifts_nothing_and_is_reported(tmp_path, codec, suffix):
    found, said = read_all(damage(film(tmp_path / f"a.{suffix}", range(100), codec)))
    assert all(number == seen for number, seen in found.items())
    assert {*range(30), *range(80, 100)} <= set(found) and len(found) < 100
    assert f"a.{suffix}" in said and "damaged" in said


@pytest.mark.parametrize(("codec", "suffix"), [*KINDS, ("wmv2", "wmv")])
def test_a_file_that_is_cut_off_is_used_and_reported(tmp_path, codec, suffix):
    index_first = dict(movflags="faststart") if suffix in ("mp4", "mov") else {}
    path = film(tmp_path / f"a.{suffix}", range(60), codec, **index_first)
    assert not describe(path).fault
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3 | 1])
    found, said = read_all(path)
    assert "cut off" in said and all(found[number] == number for number in range(20))


def test_a_trimmed_mp4_has_only_the_frames_that_play(tmp_path):
    path = film(tmp_path / "a.mp4", range(40), stamps=range(-15, 25))
    assert read_all(path) == ({n: n + 15 for n in range(25)}, "")
    assert describe(path).frames == 25


def test_a_transport_stream_may_be_joined_or_begin_midway(tmp_path):
    first, second = (
        film(tmp_path / "a.ts", n, stamps=range(30)).read_bytes()
        for n in (range(30), range(30, 60))
    )
    (tmp_path / "joined.ts").write_bytes(first + second)
    assert read_all(tmp_path / "joined.ts") == ({n: n for n in range(60)}, "")
    (tmp_path / "late.ts").write_bytes(first[:564] + first[188 * 25 :])
    assert read_all(tmp_path / "late.ts") == ({n: n + 10 for n in range(20)}, "")


def field_coded(frames):
    """H.264 as camcorders write it, with a packet for each field: 16x32 pixels at 25 fps."""

    def golomb(*values):
        return "".join(f"{n + 1:b}".zfill(2 * (n + 1).bit_length() - 1) for n in values)

    def unit(kind, bits):
        bits += "1" + "0" * (-(len(bits) + 1) % 8)
        data = re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", int(bits, 2).to_bytes(len(bits) // 8))
        return b"\0\0\0\1" + bytes([0x60 | kind]) + data

    timing = f"100001{1:032b}{50:032b}10000"
    data = unit(7, f"{77:08b}{30:016b}{golomb(0, 0, 2, 1)}0{golomb(0, 0)}0010{timing}")
    data += unit(8, "1100111000111000")
    for number, bottom in np.ndindex(frames, 2):
        first = not (number or bottom)
        bits = f"{golomb(0, 7, 0)}{number:04b}1{bottom}{'100' if first else '0'}1{golomb(25)}"
        samples = f"{16 + 15 * number:08b}" * 256 + "10000000" * 128
        data += unit(5 if first else 1, bits + "0" * (-len(bits) % 8) + samples)
    return data


def test_two_fields_are_one_frame(tmp_path):
    (bare := tmp_path / "a.h264").write_bytes(field_coded(12))
    with av.open(bare) as source, av.open(tmp_path / "a.mts", "w", "mpegts") as container:
        stream = container.add_stream_from_template(source.streams.video[0])
        for number, packet in zip(range(24), source.demux()):
            packet.pts = packet.dts = number * packet.duration
            packet.stream = stream
            container.mux(packet)
    for path in (bare, tmp_path / "a.mts"):
        assert (describe(path).frames, describe(path).fps) == (12, 25)
        greys = [image.mean() for image in read_frames(path, range(12))]
        np.testing.assert_allclose(greys, np.arange(12) * 15 * 255 / 219, atol=2)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("codec", "suffix"), [("wmv2", "wmv"), ("libx264", "mkv")])
def test_a_webcam_has_its_mean_rate_and_its_own_times(tmp_path, codec, suffix, seed):
    stamps = np.r_[0, np.cumsum(np.random.default_rng(seed).integers(15, 52, 59))]
    path = film(tmp_path / f"a.{suffix}", range(60), codec, 200, stamps, Fraction(1, 1000))
    assert describe(path).fps == pytest.approx(59_000 / stamps[-1])
    np.testing.assert_allclose(describe(path).time_of(range(60)), stamps / 1000)
    assert shown(path) == {n: n for n in range(60)}


@pytest.mark.parametrize("rate", [15, 20, 23.976, 24, 25])
def test_a_slower_film_in_slots_of_30_has_no_gaps(rate):
    numbers, fps = number_frames((np.arange(40) * 30 / rate).round() / 30, 30, 1 / 30)
    assert numbers.tolist() == list(range(40)) and fps == pytest.approx(rate, rel=0.02)


@pytest.mark.parametrize("seed", range(40))
def test_any_drops_are_found_at_any_steady_rate(seed):
    rng = np.random.default_rng(seed)
    rate, tick = rng.choice([10, 29.97, 60, 119.88, 200]), rng.choice([1e-3, 1 / 90_000])
    kept = np.flatnonzero(rng.random(600) > rng.uniform(0, 0.25))
    kept = kept[(kept < 200) | (kept > rng.integers(200, 300))] - kept[0]
    times = ((kept + rng.uniform(-0.03, 0.03, len(kept))) / rate / tick).round() * tick
    numbers, fps = number_frames(times - times[0], rng.choice([0, rate, 1000]), tick)
    assert numbers.tolist() == kept.tolist() and fps == pytest.approx(rate, rel=1e-3)


def test_a_stall_that_is_made_up_drops_nothing():
    times = np.arange(100) / 30
    times[50:54] = times[54] - [0.004, 0.003, 0.002, 0.001]
    assert number_frames(times, 30, 1e-3)[0].tolist() == list(range(100))


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize(("across", "down"), [(False, False), (True, False), (False, True)])
def test_a_video_is_turned_and_mirrored_as_its_tag_says(tmp_path, degrees, across, down):
    path = film(tmp_path / "a.mp4", [5], turn=(degrees, across, down))
    expected = np.rot90(picture(5), degrees // 90)[:: -1 if down else 1, :: -1 if across else 1]
    [image] = read_frames(path, [0])
    assert describe(path).size == expected.shape[1::-1]
    assert np.abs(image.astype(int) - expected).mean() < 20


def test_contents_decide_what_is_a_video(tmp_path):
    names = {"a.h264": "h264", "b.M2TS": "mpegts", "c.nut": "nut", "d.dav": "h264", "e": "mp4"}
    for name, kind in names.items():
        film(tmp_path / name, range(12), format=kind)
    film(tmp_path / "f.gif", range(12), "gif")
    film(tmp_path / "g.png", range(12), "apng", format="apng")
    film(tmp_path / "still.gif", [0], "gif")
    for name in ("notes.txt", "notes.nfo", "README", "list.m3u8"):
        (tmp_path / name).write_text("Take one\n" * 5000)
    (tmp_path / "weights.pth").write_bytes(np.random.default_rng(0).bytes(100_000))
    footage = find_footage([tmp_path])
    videos = [clip.name for clip in footage.clips if clip.video]
    assert videos == [*names, "f.gif", "g.png"] and len(footage.clips) == 8 and not footage.skipped
    assert all(shown(tmp_path / name) == {n: n for n in range(12)} for name in videos)
    assert find_footage([tmp_path / "d.dav"]).clips[0].frames == 12 and not is_video(tmp_path)


@pytest.mark.parametrize(
    ("stored", "top"), [("gray16le", 4095), ("gray12le", 4095), ("gray16le", 65535)]
)
def test_a_deep_video_keeps_its_brightness(tmp_path, stored, top):
    grey = picture(1)[..., 0]
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", 25, width=128, height=64, pix_fmt=stored)
        frame = av.VideoFrame.from_ndarray((grey / 255 * top).astype(np.uint16), stored)
        container.mux([*stream.encode(frame), *stream.encode()])
    np.testing.assert_allclose(next(read_frames(tmp_path / "a.mkv", [0]))[..., 1], grey, atol=2)


def test_any_numbers_may_be_asked_for(tmp_path):
    path = film(tmp_path / "a%d.mp4", range(30))
    found = [
        None if each is None else number_in(each) for each in read_frames(path, [-2, 3, 29, 30])
    ]
    assert found == [None, 3, 29, None]
    assert [number_in(read_frame(path, n)) for n in (0, 9, 10, 29)] == [0, 9, 10, 29]
    with pytest.raises(InputError, match="frame 30"):
        read_frame(path, 30)


@pytest.mark.parametrize("fps", [1 / 600, 0.5, 30000 / 1001, 30.25641, 750.13, 100_000.5])
def test_a_video_is_written_at_any_rate_and_size(tmp_path, fps):
    with video_writer(tmp_path / "a.mp4", fps) as write:
        for number in range(8):
            write(picture(number)[:63, :127])
    capture = cv2.VideoCapture(str(tmp_path / "a.mp4"))
    assert capture.get(cv2.CAP_PROP_FPS) == pytest.approx(fps, rel=1e-4)
    assert [number_in(capture.read()[1]) for _ in range(8)] == list(range(8))
    assert describe(tmp_path / "a.mp4").fps == pytest.approx(fps, rel=1e-3)


@pytest.mark.parametrize(("codec", "suffix"), KINDS[:4])
def test_any_garbling_is_read_or_named(tmp_path, codec, suffix):
    rng, path = np.random.default_rng(0), film(tmp_path / f"a.{suffix}", range(12), codec)
    sound = np.fromfile(path, np.uint8)
    for _ in range(25):
        data = sound[: len(sound) if rng.random() < 0.7 else rng.integers(1, len(sound))].copy()
        data[rng.integers(-1000, 1000, 12) % len(data)] = rng.integers(0, 256, 12)
        data.tofile(path)
        try:
            video = describe(path)
            assert len(list(read_frames(path, video.numbers))) == len(video.times)
        except InputError as error:
            assert path.name in str(error)


def test_real_clips_are_numbered_as_their_labels_are(real_data):
    for path in sorted((real_data / "jhmdb/videos").iterdir())[24:36]:
        capture = cv2.VideoCapture(str(path))
        assert describe(path).frames == sum(1 for _ in iter(capture.grab, False))
