"""Deep images, TIFF stacks, folders, and the numbers in files' names."""

import os
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.footage import find_footage, frame_numbers, is_image, is_video, walk
from mmpose_sfda.io.images import read_image, write_image
from mmpose_sfda.io.videos import describe, read_frames
from tests.films import picture

PAGES = [picture(number + 1) for number in range(5)]


def grey(image):
    return np.repeat(image[..., :1], 3, axis=-1)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("suffix", ["png", "tif", "pnm"])
def test_a_deep_image_is_as_bright_as_its_eight_bit_copy(tmp_path, bits, suffix):
    deep = PAGES[0].astype(np.uint16) << bits - 8
    for values, expected in ((deep, PAGES[0]), (deep[..., 0], grey(PAGES[0]))):
        cv2.imwrite(path := tmp_path / f"a.{suffix}", values)
        np.testing.assert_array_equal(read_image(path), expected)


def test_a_dark_eight_bit_image_stays_dark(tmp_path):
    cv2.imwrite(tmp_path / "a.png", PAGES[0] // 32)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), PAGES[0] // 32)


@pytest.mark.parametrize("compression", [1, 5, 8])
@pytest.mark.parametrize("channels", [0, slice(3)])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(16), np.uint16(257), np.float32(1 / 255)])
def test_each_page_of_a_stack_is_a_frame(tmp_path, compression, channels, scale):
    pages = [*PAGES, PAGES[0] // 16]  # a dark page is scaled as the others are
    options = [cv2.IMWRITE_TIFF_COMPRESSION, compression]
    cv2.imwritemulti(path := tmp_path / "a.TIF", [p[..., channels] * scale for p in pages], options)
    [clip] = find_footage([tmp_path]).clips
    assert (clip.frames, clip.video.size, clip.video.fps, clip.video.fault) == (6, (128, 64), 0, "")
    found = list(read_frames(path, [0, 2, 5]))
    np.testing.assert_array_equal(
        found, [(pages[n] if channels else grey(pages[n])) for n in (0, 2, 5)]
    )


def plain_tiff(path, data, bits, description):
    """One listed page of 128x64 grey pixels, big-endian, with `data` after it."""
    text = description.encode() + b"\0"
    tags = [(256, 128), (257, 64), (258, bits), (259, 1), (262, 1), (270, 110)]
    tags += [(273, 110 + len(text)), (279, 128 * 64 * bits // 8)]
    entries = [(tag, *((2, len(text)) if tag == 270 else (4, 1)), value) for tag, value in tags]
    listed = b"".join(struct.pack(">HHII", *entry) for entry in entries)
    path.write_bytes(b"MM\0*\0\0\0\x08\0\x08" + listed + bytes(4) + text + data)
    return path


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_packed_bits_are_read(tmp_path, bits):
    wide = np.pad(np.unpackbits(PAGES[0][..., :1], axis=-1), [(0, 0), (0, 0), (0, bits - 8)])
    path = plain_tiff(tmp_path / "a.tif", np.packbits(wide).tobytes(), bits, "packed")
    np.testing.assert_array_equal(read_image(path), grey(PAGES[0]))


def test_a_large_stack_of_imagej_lists_one_page_and_states_its_rate(tmp_path):
    data = (np.array(PAGES)[..., 0] * np.uint16(16)).astype(">u2").tobytes()
    path = plain_tiff(tmp_path / "a.tif", data, 16, "ImageJ=1.54\nimages=5\nfinterval=0.02\n")
    assert (describe(path).fps, describe(path).fault) == (50, "")
    np.testing.assert_array_equal(list(read_frames(path, range(5))), list(map(grey, PAGES)))
    path.write_bytes(path.read_bytes()[:-9])
    assert "cut off after frame 3" in describe(path).fault


@pytest.mark.parametrize("big", [False, True])
def test_a_thumbnail_is_no_frame_and_a_cut_stack_is_reported(tmp_path, big):
    first, *rest = (Image.fromarray(page[..., ::-1]) for page in PAGES)
    first.save(tmp_path / "photo.tif", append_images=[first.resize((16, 8))], big_tiff=big)
    first.save(path := tmp_path / "stack.tif", append_images=rest, big_tiff=big)
    assert is_image(tmp_path / "photo.tif") and is_video(path) and not is_image(path)
    np.testing.assert_array_equal(list(read_frames(path, range(5))), PAGES)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "cut off" in find_footage([path]).skipped[str(path)]


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
def test_any_garbling_of_a_stack_is_read_or_named(tmp_path):
    first, *rest = (Image.fromarray(page[:8, :8, 0]) for page in PAGES)
    first.save(path := tmp_path / "a.tif", append_images=rest)
    rng, sound = np.random.default_rng(0), np.fromfile(path, np.uint8)
    for _ in range(300):
        data = sound.copy()
        data[rng.integers(0, 400, 4)] = rng.integers(0, 14, 4)
        data.tofile(path)
        try:
            footage = find_footage([path])
            assert list(footage.read((0, n) for n in footage.clips[0].numbers)) or footage.skipped
        except InputError as error:
            assert "a.tif" in str(error)


def test_a_folder_that_cannot_be_listed_is_reported(tmp_path, monkeypatch):
    for name in ("open/a.png", "shut/b.png"):
        write_image(tmp_path / name, PAGES[0])
    scandir = os.scandir

    def guarded(path):  # since permissions do not bind root
        if Path(path).name == "shut":
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    footage = find_footage([tmp_path])
    assert (
        len(footage.clips) == 1 and "Permission denied" in footage.skipped[str(tmp_path / "shut")]
    )
    with pytest.raises(InputError, match="shut: Permission denied"):
        walk(tmp_path)


def paths(names):
    return [Path(f"{name}.png") for name in names.split()]


@pytest.mark.parametrize(
    ("names", "numbers"),
    [
        ("0 5 10", [0, 5, 10]),
        ("cam2_001_keypoints CAM2_002_keypoints cam2_900_keypoints", [1, 2, 900]),
        ("f8_cam3 f9_cam3 f12_cam3", [8, 9, 12]),
        ("take3_17", [17]),
        ("7_1700000000033 8_1700000000066 10_1700000000133", [7, 8, 10]),
        ("1700000000033 1700000000066", [0, 1]),
        ("at_12-00-59.800 at_12-00-59.900 at_12-01-00.000 at_12-01-00.100", [0, 1, 2, 3]),
        ("at_12-00-59.900 at_12-01-00.000 at_12-01-00.100", [0, 1, 2]),
        ("left middle right", [0, 1, 2]),
        ("only", [0]),
        ("", []),
    ],
)
def test_files_keep_the_numbers_in_their_names(names, numbers):
    assert frame_numbers(paths(names)) == numbers


@pytest.mark.parametrize(
    "names",
    [
        "take1_000000 take1_000001 take2_000000 take2_000001",
        "take1_0 take1_1 take2_2 take2_3",
        "take1_0 take1_1 take2_2",
        "run_0 run_1 walk_0 walk_1",
        "run_0 run_1 walk_0",
        "a/0 a/1 b/2 b/3",
        "0 1 2 3 background",
        "01 1",
        "120000_0001 120000_0002 130000_0001 130000_0002",
    ],
)
def test_two_takes_are_not_joined(names):
    with pytest.raises(InputError, match="not frames of one recording"):
        frame_numbers(paths(names))
