import argparse
import datetime
import os
import zipfile
from collections import OrderedDict, defaultdict, deque
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
import torch
from addict import Dict
from mmengine import Config, ConfigDict
from mmengine.logging import HistoryBuffer
from mmengine.runner import CheckpointLoader

from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.compat.loading import safe_loading
from mmpose_sfda.errors import InputError
from tests.tiny import Call, same_weights


@pytest.fixture
def _torch_told_to_trust(monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # a common workaround


@pytest.mark.usefixtures("_torch_told_to_trust")
@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_an_mmengine_checkpoint_loads(tmp_path, protocol, zipped):
    contents = dict(
        state_dict=dict(w=torch.arange(3.0), n=torch.tensor(7), h=torch.ones(2).half()),
        history=HistoryBuffer([1.0, 3.0], [1, 1]),
        meta=dict(colors=np.ones((2, 3), np.uint8), best=np.float64(0.5)),
        others=[np.array(["né"]), np.arange(3, dtype=">i4"), np.zeros((0, 2))],
        words=["collections", "x" * 300, "x" * 300, b"\xff", *map(str, range(30000))],
    )
    how = dict(pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    torch.save(contents, tmp_path / "a.pth", **how)
    loaded = load_checkpoint(tmp_path / "a.pth")
    assert loaded["state_dict"]["w"].tolist() == [0, 1, 2]
    assert same_weights(loaded["state_dict"], contents["state_dict"])
    assert loaded["words"] == contents["words"]
    assert loaded["history"].mean() == 2
    assert loaded["meta"]["colors"].sum() == 6 and loaded["meta"]["best"] == 0.5
    assert [each.tolist() for each in loaded["others"]] == [["né"], [0, 1, 2], []]


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_what_training_scripts_leave_in_a_meta_loads(tmp_path, protocol, zipped):
    kept = dict(
        counts=[defaultdict(kind, a=1, b=2) for kind in (None, int, float, list, OrderedDict)],
        args=argparse.Namespace(lr=0.1, out=Path("runs/é"), empty=argparse.Namespace()),
        folder=PureWindowsPath("C:/runs"),
        torch=torch.__version__,
        cfg=ConfigDict(a=dict(b=[1, dict(c=2)]), keys=3),
        older=Dict(a=dict(b=1), c=2),
        time=datetime.datetime(2024, 5, 6, 7, 8, tzinfo=datetime.UTC),
        nothing=None,
    )
    meta = dict(kept, whole=Config(dict(a=1)), last=deque([1, 2], 5))
    how = dict(pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    torch.save(dict(meta=meta, state_dict=dict(w=torch.ones(2))), tmp_path / "a.pth", **how)
    loaded = load_checkpoint(tmp_path / "a.pth")
    assert {key: loaded["meta"][key] for key in kept} == kept
    assert loaded["meta"]["last"] == [1, 2] and loaded["state_dict"]["w"].tolist() == [1, 1]


@pytest.mark.parametrize("meta", [None, argparse.Namespace(a=1), dict(dataset_meta=None)])
def test_a_meta_that_says_nothing_is_left_out(tmp_path, meta):
    torch.save(dict(meta=meta, state_dict={}), tmp_path / "a.pth")
    assert load_checkpoint(tmp_path / "a.pth").get("meta", {}) == {}


def test_loading_leaves_torchs_own_list_of_safe_names_alone(tmp_path):
    torch.save(dict(a=np.ones(2)), tmp_path / "a.pth")
    with torch.serialization.safe_globals([np.dtypes.Float64DType]):
        before = set(torch.serialization.get_safe_globals())
        load_checkpoint(tmp_path / "a.pth")
        assert set(torch.serialization.get_safe_globals()) == before


@pytest.mark.usefixtures("_torch_told_to_trust")
@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize(
    "load", [load_checkpoint, safe_loading()(CheckpointLoader.load_checkpoint)]
)
def test_code_in_a_checkpoint_is_refused(tmp_path, load, protocol):
    for payload in (
        Call(os.mkdir, str(tmp_path / "ran")),
        Call(getattr, HistoryBuffer, "__init__"),
        np.array([None]),
        defaultdict(os.getcwd),
        argparse.Namespace(hook=Call(Path.mkdir, tmp_path / "ran")),
    ):
        torch.save(dict(state_dict=payload), tmp_path / "a.pth", pickle_protocol=protocol)
        with pytest.raises(InputError, match=r"a\.pth .* could run code"):
            load(str(tmp_path / "a.pth"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.usefixtures("_torch_told_to_trust")
def test_a_checkpoint_cannot_make_pointers_of_its_bytes(tmp_path):
    torch.save(dict(forged=Call(np.ndarray, (1,), "O", bytes(8))), tmp_path / "a.pth")
    assert load_checkpoint(tmp_path / "a.pth")["forged"].size == 0


@pytest.mark.usefixtures("_torch_told_to_trust")
def test_torchscript_is_refused(tmp_path):
    torch.save({}, tmp_path / "a.pth")
    with zipfile.ZipFile(tmp_path / "a.pth", "a") as archive:  # what marks such an archive
        archive.writestr("a/constants.pkl", b"")
    with pytest.raises(InputError, match="asks for TorchScript"):
        load_checkpoint(tmp_path / "a.pth")


def test_a_resume_runs_no_config_from_the_checkpoint(tiny, tmp_path):
    contents = load_checkpoint(tiny.checkpoint)
    contents["meta"]["config"] = f"open({str(tmp_path / 'ran')!r}, 'w').close()"
    torch.save(contents, tmp_path / "a.pth")
    runner = tiny.source_runner(tmp_path / "run")
    runner.resume(str(tmp_path / "a.pth"))
    assert runner.iter == 30 and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("keep", [0, 10, 2000])
def test_a_cut_file_is_called_damaged(tiny, tmp_path, keep):
    (tmp_path / "a.pth").write_bytes(tiny.checkpoint.read_bytes()[:keep])
    with pytest.raises(InputError, match="damaged"):
        load_checkpoint(tmp_path / "a.pth")


def test_addresses_that_end_alike_are_kept_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(
        torch.hub, "download_url_to_file", lambda url, to: torch.save(dict(url=url), to)
    )
    urls = [f"https://models.invalid/{name}/model.pth" for name in ("a", "b", "a")]
    with safe_loading():
        assert [CheckpointLoader.load_checkpoint(url)["url"] for url in urls] == urls
    assert len(list(tmp_path.rglob("*.pth"))) == 2
