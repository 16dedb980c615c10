import os
import tempfile
from pathlib import Path

import pytest
import torch
from mmengine.registry import init_default_scope

from mmpose_sfda.apis import export
from mmpose_sfda.apis.demos import render_domains
from mmpose_sfda.engine import fastest
from tests.layouts import write_all
from tests.tiny import Tiny

# No test downloads DINOv2, or finds it in the user's cache.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_CACHE"] = str(Path(tempfile.gettempdir(), "mmpose_sfda_no_weights"))


@pytest.fixture(autouse=True)
def _seeded_mmpose_scope():
    init_default_scope("mmpose")
    torch.manual_seed(0)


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
