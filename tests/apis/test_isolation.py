"""Importing or calling the package leaves other code in the process as it was."""

import multiprocessing
import platform
import random
from pathlib import PurePosixPath

import cv2
import numpy as np
import pytest
import torch
from mmengine.config import DictAction
from mmengine.logging import HistoryBuffer, MessageHub
from mmengine.registry import DefaultScope, init_default_scope
from mmengine.runner import CheckpointLoader

from mmpose_sfda.apis import adapt
from tests.tiny import python


class Theirs:
    pass


def test_mmengine_loads_other_peoples_checkpoints_its_own_way(tmp_path, monkeypatch):
    contents = dict(meta=dict(config="a = 1", path=PurePosixPath("a"), own=Theirs()))
    torch.save(contents, tmp_path / "a.pth")
    with torch.serialization.safe_globals([PurePosixPath, Theirs]):
        meta = CheckpointLoader.load_checkpoint(str(tmp_path / "a.pth"))["meta"]
    assert (meta["config"], meta["path"]) == ("a = 1", PurePosixPath("a"))
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    assert isinstance(
        CheckpointLoader.load_checkpoint(str(tmp_path / "a.pth"))["meta"]["own"], Theirs
    )


def test_a_stock_checkpoint_that_torch_refuses_opens_whole(tmp_path):
    torch.save(dict(meta=dict(config="a = 1"), log=HistoryBuffer()), tmp_path / "a.pth")
    assert CheckpointLoader.load_checkpoint(str(tmp_path / "a.pth"))["meta"]["config"] == "a = 1"


def test_a_run_changes_no_setting_of_the_process(tiny, plain_model, tmp_path):
    def settings():
        generators = (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            torch.get_rng_state().tolist(),
        )
        current = DefaultScope.get_current_instance().scope_name, MessageHub.get_current_instance()
        others = (
            cv2.getNumThreads(),
            multiprocessing.get_start_method(True),
            torch.backends.cudnn.benchmark,
        )
        return generators, current, others, DictAction._parse_iterable("a b")

    init_default_scope("mmdet")
    torch.backends.cudnn.benchmark = False
    cv2.setNumThreads(2)
    before = settings()
    adapt(*plain_model, tiny.root / "target/val.json", tmp_path, iters=1)
    assert settings() == before


ALLOCATOR = """
import os
from mmpose_sfda.engine.allocator import reusing_freed_memory
def kept():
    resident = lambda: int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    before = resident()
    block = b"x" * (200 << 20)
    del block
    return resident() - before > 100 << 20
with reusing_freed_memory():
    inside = kept()
print(inside, kept())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_the_allocator_gives_memory_back_again(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert python("-c", ALLOCATOR).split()[-2:] == ["True", "False"]
