"""The scripts, each in a process of its own."""

import json
from pathlib import Path

import mmpose
import pytest

from mmpose_sfda.compat.checkpoints import load_checkpoint
from tests.tiny import cfg_options, python, same_weights, two_ranks

STOCK_TOOLS = Path(mmpose.__file__).parent / ".mim/tools"
CONFIG = "configs/demo/maps.py"


@pytest.mark.parametrize("tools", [Path("tools"), STOCK_TOOLS], ids=["ours", "MMPose's"])
def test_train_and_test(tiny, tmp_path, tools):
    options = cfg_options(tiny.options)
    python(tools / "train.py", CONFIG, "--work-dir", tmp_path, "--amp", *options)
    flags = ["--out", tmp_path / "out.json", "--show-dir", tmp_path / "shown", "--badcase"]
    python(
        tools / "test.py", CONFIG, tmp_path / "iter_6.pth", "--work-dir", tmp_path, *flags, *options
    )
    runner = tiny.runner(tmp_path / "here")
    assert same_weights(load_checkpoint(tmp_path / "iter_6.pth")["state_dict"], runner.train())
    assert json.loads((tmp_path / "out.json").read_text()) == runner.test()
    assert list(tmp_path.rglob("val_00001*"))


def test_an_error_is_one_line(tiny, tmp_path):
    options = cfg_options({**tiny.options, "model.source_checkpoint": "nowhere.pth"})
    printed = python(
        "tools/train.py", CONFIG, "--work-dir", tmp_path, *options, check=False, fresh=True
    )
    assert "error: The source checkpoint nowhere.pth" in printed and "Traceback" not in printed


def test_spawned_workers_under_mmposes_script(tiny, tmp_path):
    options = {
        **tiny.options,
        "env_cfg.mp_cfg.mp_start_method": "spawn",
        "test_dataloader.num_workers": 1,
    }
    arguments = [CONFIG, tiny.checkpoint, "--work-dir", tmp_path, "--out", tmp_path / "out.json"]
    python(STOCK_TOOLS / "test.py", *arguments, *cfg_options(options))
    assert json.loads((tmp_path / "out.json").read_text())["PCK"] > 0


def test_spawned_training_workers_give_the_same_weights(tiny, tmp_path):
    options = {"train_dataloader.sampler.rounds": 1, "train_cfg.max_iters": 3}
    spawned = {"env_cfg.mp_cfg.mp_start_method": "spawn", "train_dataloader.num_workers": 1}
    arguments = cfg_options(tiny.options | options | spawned)
    python("tools/train.py", CONFIG, "--work-dir", tmp_path, *arguments)
    weights = load_checkpoint(tmp_path / "iter_3.pth")["state_dict"]
    assert same_weights(weights, tiny.runner(tmp_path / "here", options).train())


RANKS = """
import sys, torch
from mmpose_sfda.papers.maps import selection
from pathlib import Path
from tests.tiny import Tiny, Watch, progress_of
from mmpose_sfda.adaptation.pck import GroupPCK
judged, compute = [], GroupPCK.compute_metrics
GroupPCK.compute_metrics = lambda *a: judged.append(len(a[1])) or compute(*a)
scored, easy, stock = [], [], selection.difficulty
selection.difficulty = lambda *a: scored.append(len(a[2].images)) or stock(*a)
options = {"launcher": "pytorch", "test_dataloader.dataset.indices": 7}
runner = Tiny(Path(sys.argv[1])).runner(sys.argv[2], options)
runner.register_hook(Watch(lambda _, batch: easy.append(batch["easy"]["index"].tolist())))
teacher = runner.train().module.teacher.state_dict()
selected = progress_of(runner).selection.selected.tolist()
runner.test()
result = dict(teacher=teacher, selected=selected, scored=sum(scored), easy=easy, judged=judged)
torch.save(result, f"{sys.argv[2]}/rank{runner.rank}.pth")
"""


def test_two_ranks_hold_one_teacher_and_one_selection(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    two_ranks(RANKS, tmp_path, tiny.root, tmp_path)
    first, second = (load_checkpoint(tmp_path / f"rank{rank}.pth") for rank in (0, 1))
    assert same_weights(first["teacher"], second["teacher"])
    assert first["selected"] == second["selected"] and first["easy"] != second["easy"]
    assert set(first["easy"][-1] + second["easy"][-1]) <= set(first["selected"])
    assert first["scored"] + second["scored"] == 3 * 20 and first["judged"] == [7]
