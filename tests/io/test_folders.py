"""Output folders, and the messages for files that cannot be opened."""

import os
from pathlib import Path

import pytest
from filelock import FileLock

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.arrays import read_npy
from mmpose_sfda.io.calibration import read_calibration
from mmpose_sfda.io.files import read_json
from mmpose_sfda.io.results import check_unused, mark_results, unused_folder, write_summary


def shown(folder):
    return sorted(each.name for each in folder.iterdir() if each.name[0] != ".")


def test_a_file_browsers_clutter_does_not_block(tmp_path):
    for name in (".DS_Store", "Thumbs.db", "._x", ".config.12.partial.py"):
        (tmp_path / name).write_text("x")
    assert check_unused(tmp_path) == tmp_path
    (tmp_path / ".env").write_text("x")
    with pytest.raises(InputError, match="not empty"):
        check_unused(tmp_path)


def test_a_failed_commands_files_are_set_aside_and_finished_ones_are_kept(tmp_path):
    for attempt in ("first", "second"):
        (mark_results(check_unused(tmp_path)) / "predictions.json").write_text(attempt)
    folder = mark_results(check_unused(tmp_path))
    assert shown(folder) == []
    assert (folder / ".unfinished/predictions.json").read_text() == "first"
    assert (folder / ".unfinished_2/predictions.json").read_text() == "second"
    (folder / "predictions.json").write_text("third")
    write_summary(folder, {})
    with pytest.raises(InputError, match="not empty"):
        check_unused(folder)
    assert shown(folder) == ["predictions.json", "summary.json"]


def test_a_failed_rig_commands_2d_poses_stay_for_the_next_try(tmp_path):
    (mark_results(tmp_path) / "poses2d").mkdir()
    (tmp_path / "person_3.trc").touch()
    assert shown(check_unused(tmp_path)) == ["poses2d"]


@pytest.mark.parametrize(
    ("name", "marked"), [("a.txt", True), ("videos", False), ("poses2d", False)]
)
def test_what_may_be_the_users_is_never_moved(tmp_path, name, marked):
    ((mark_results(tmp_path) if marked else tmp_path) / name).touch()
    with pytest.raises(InputError, match="not empty"):
        check_unused(tmp_path)
    assert shown(tmp_path) == [name]


def test_a_folder_that_is_being_written_is_left_alone(tmp_path):
    with FileLock(tmp_path / ".writing"):  # as another process holds it
        (mark_results(tmp_path) / "predictions.json").touch()
        with pytest.raises(InputError, match="Another process"):
            check_unused(tmp_path)
    assert shown(check_unused(tmp_path)) == []


def test_a_dangling_link_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("work_dirs").mkdir()
    Path("work_dirs/demo").symlink_to("unplugged")
    for out in ("work_dirs/demo", "work_dirs/demo/a/b"):
        with pytest.raises(InputError, match="demo is a link to unplugged, which does not exist"):
            check_unused(out)
    with pytest.raises(InputError, match="is a link to unplugged"):
        read_json("work_dirs/demo")
    assert unused_folder("demo").name == "demo_2"


@pytest.mark.parametrize("read", [read_json, read_calibration, read_npy])
def test_a_file_that_may_not_be_read_is_not_called_damaged(tmp_path, monkeypatch, read):
    def denied(path, *_, **__):
        raise PermissionError(13, "Permission denied", str(path))

    (path := tmp_path / "a.json").write_text("{}")
    path.chmod(0)
    if os.access(path, os.R_OK):  # the superuser reads anything
        monkeypatch.setattr(Path, "open", denied)
    with pytest.raises(InputError, match=r"no permission to read .*a\.json"):
        read(path)


@pytest.mark.parametrize("name", ["a.toml", "a.yml", "a.json"])
def test_utf8_is_the_cure_for_encodings_alone(tmp_path, name):
    for contents, is_encoding in [("# caméra".encode("cp1252"), True), (b"[[ : {", False)]:
        (tmp_path / name).write_bytes(contents)
        with pytest.raises(InputError) as error:
            read_calibration(tmp_path / name)
        assert ("UTF-8" in str(error.value)) == is_encoding
