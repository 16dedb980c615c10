import gc
import multiprocessing
import os
import tempfile
from pathlib import Path

import pytest
import torch
from mmengine.registry import init_default_scope
from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter

from mmpose_sfda.apis import export
from mmpose_sfda.apis.demos import render_domains
from mmpose_sfda.engine import fastest
from mmpose_sfda.engine.allocator import reusing_freed_memory
from tests.layouts import write_all
from tests.tiny import Tiny

# No test downloads DINOv2, or finds it in the user's cache.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_CACHE"] = str(Path(tempfile.gettempdir(), "mmpose_sfda_no_weights"))


def pytest_collection_modifyitems(items):
    """The folders of short files go last, so that parallel workers end together."""
    short = {"compat", "datasets", "evaluation", "geometry", "io", "synthetic"}
    items.sort(key=lambda item: item.path.parent.name in short)


def pytest_unconfigure():
    gc.unfreeze()  # or triton's bindings would report leaks


@pytest.fixture(scope="module", autouse=True)
def _frozen_heap():
    """mmengine collects garbage for each data set, which takes 0.7 s among all that is imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _seeded_mmpose_scope():
    init_default_scope("mmpose")
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _no_lingering_workers():
    """Left to the garbage collector, a loader waits 5 s for each of its persistent workers."""
    yield
    if multiprocessing.active_children():
        for each in gc.get_objects():
            if type(each) is _MultiProcessingDataLoaderIter:
                each._shutdown_workers()


@pytest.fixture(scope="session", autouse=True)
def _kept_memory():
    """Or each call would hand its memory to the kernel, and the next would fault it back in."""
    with reusing_freed_memory():
        yield


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def layouts(tmp_path_factory):
    """Small rendered data sets in every native layout."""
    return write_all(tmp_path_factory.mktemp("données 1"))


@pytest.fixture(scope="session")
def real_data():
    """Research data that is not part of the project. Tests on it skip where it is absent."""
    default = Path(__file__).parents[2] / "shared" / "data"
    path = Path(os.environ.get("MMPOSE_SFDA_DATA", default))
    if not path.is_dir():
        pytest.skip("no real data: set MMPOSE_SFDA_DATA")
    return path


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Two small rendered domains, and a source model trained for a few steps."""
    root = tmp_path_factory.mktemp("tiny")
    render_domains(root, seed=0, count=40)
    made = Tiny(root)
    made.source_runner(root / "run").train()
    return made


@pytest.fixture
def accepting(monkeypatch):
    """The tiny model is too poor for the guard."""
    monkeypatch.setattr("mmpose_sfda.adaptation.guard.is_blind", lambda _: False)
    monkeypatch.setattr("mmpose_sfda.adaptation.guard.objection", lambda *_: None)


@pytest.fixture
def few_scenes(monkeypatch):
    """`rig train` simulates what 50 steps draw, which is a tenth of its usual stock."""
    monkeypatch.setattr("mmpose_sfda.rig.simulated._POSES", 6400)


@pytest.fixture(scope="session")
def plain_model(tiny, tmp_path_factory):
    """The tiny source model as a plain MMPose config and checkpoint."""
    return export(tiny.root / "run/run_config.py", tiny.checkpoint, tmp_path_factory.mktemp("m"))


@pytest.fixture
def eager_engines(monkeypatch):
    """Engines cost nothing to set up, and each is faster than the one before, on any machine."""
    tried, seconds = fastest._tried, {"torch fp32": 4, "OpenVINO fp32": 2, "OpenVINO int8": 1}

    def timed(name, *arguments):
        trial, outputs = tried(name, *arguments)
        trial.seconds = seconds.get(name, 8)
        return trial, outputs

    monkeypatch.setattr(fastest, "_tried", timed)
    monkeypatch.setattr(fastest, "_SET_UP_FLOPS", 0)
