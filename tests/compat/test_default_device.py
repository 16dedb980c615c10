import pytest
import torch
from mmengine.device import get_device, utils

from mmpose_sfda.compat.devices import on_device
from mmpose_sfda.errors import InputError


def test_mps_is_chosen_only_on_request(monkeypatch):
    monkeypatch.setattr(utils, "DEVICE", "mps")  # as mmengine sets it on a Mac
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    with on_device(None):
        assert get_device() == "cpu"
        with on_device("mps"), on_device(None):
            assert get_device() == "mps"
        assert get_device() == "cpu"
    assert get_device() == "mps"


def test_mps_is_refused_where_there_is_none(monkeypatch):
    monkeypatch.setattr(utils, "DEVICE", "cpu")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(InputError, match="no device mps"), on_device("mps"):
        pass
