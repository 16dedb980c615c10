import os

import numpy as np
import pytest
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner import CheckpointLoader

from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.errors import InputError
from tests.tiny import Call


@pytest.fixture(params=["this torch", "the path for torch < 2.6"])
def _either_loader(request, monkeypatch):
    if request.param != "this torch":
        monkeypatch.setattr(torch, "__version__", "2.1.2")
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # a common workaround


@pytest.mark.usefixtures("_either_loader")
def test_an_mmengine_checkpoint_loads(tmp_path):
    contents = dict(
        state_dict=dict(w=torch.arange(3.0)),
        history=HistoryBuffer([1.0, 3.0], [1, 1]),
        meta=dict(colors=np.ones((2, 3), np.uint8), best=np.float64(0.5)),
        others=[np.array(["né"]), np.arange(3, dtype=">i4"), np.zeros((0, 2))],
    )
    torch.save(contents, tmp_path / "a.pth")
    loaded = load_checkpoint(tmp_path / "a.pth")
    assert loaded["state_dict"]["w"].tolist() == [0, 1, 2]
    assert loaded["history"].mean() == 2
    assert loaded["meta"]["colors"].sum() == 6 and loaded["meta"]["best"] == 0.5
    assert [each.tolist() for each in loaded["others"]] == [["né"], [0, 1, 2], []]


@pytest.mark.usefixtures("_either_loader")
@pytest.mark.parametrize("load", [load_checkpoint, CheckpointLoader.load_checkpoint])
def test_code_in_a_checkpoint_is_refused(tmp_path, load):
    for payload in (
        Call(os.mkdir, str(tmp_path / "ran")),
        Call(getattr, HistoryBuffer, "__init__"),
        np.array([None]),
    ):
        torch.save(dict(state_dict=payload), tmp_path / "a.pth")
        with pytest.raises(InputError, match=r"a\.pth .* could run code"):
            load(str(tmp_path / "a.pth"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.usefixtures("_either_loader")
def test_a_checkpoint_cannot_make_pointers_of_its_bytes(tmp_path):
    torch.save(dict(forged=Call(np.ndarray, (1,), "O", bytes(8))), tmp_path / "a.pth")
    assert load_checkpoint(tmp_path / "a.pth")["forged"].size == 0


@pytest.mark.usefixtures("_either_loader")
def test_torchscript_is_refused(tmp_path):
    torch.jit.script(torch.nn.Identity()).save(str(tmp_path / "a.pth"))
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
    assert [CheckpointLoader.load_checkpoint(url)["url"] for url in urls] == urls
    assert len(list(tmp_path.rglob("*.pth"))) == 2
