import numpy as np
import pytest

from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis.boxes import BoxOptions, find_instances
from mmpose_sfda.apis.inference import run_model
from mmpose_sfda.io.footage import find_footage


@pytest.mark.parametrize(("error", "engine"), [(0, "int8"), (3, "fp32")])
def test_int8_is_used_only_if_it_gives_fp32s_poses(
    error, engine, tiny, plain_model, request, monkeypatch
):
    footage = find_footage([tiny.root / "source/images"])
    instances, _ = find_instances(footage, BoxOptions("whole"), human=False)
    exact = run_model(model := Predictor(*plain_model), instances).keypoints
    assert set(model.engine.used) == {"torch fp32"}
    request.getfixturevalue("eager_engines")
    monkeypatch.setattr("mmpose_sfda.engine.fastest._SET_UP_PASSES", 0)
    monkeypatch.setattr("mmpose_sfda.engine.fastest.TOLERATED", 0.2)  # the tiny model is unsure
    monkeypatch.setattr("mmpose_sfda.engine.quantising._HEADROOM", 1.7 * 10**error)
    found = run_model(model := Predictor(*plain_model), instances).keypoints
    assert set(model.engine.used) == {f"OpenVINO {engine}"}
    assert np.median(np.abs(found - exact)[..., :2]) < (1e-3 if error else 0.2)
