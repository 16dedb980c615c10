"""A fault in a config is one line that names its cause."""

import sys
from pathlib import Path

import pytest
import torch
from mmengine import Config
from mmpose.registry import MODELS

from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.config_errors import explaining_config_errors
from mmpose_sfda.io.source_config import read_config

SOUND = """
codec = dict(type="MSRAHeatmap", input_size=(32, 32), heatmap_size=(8, 8), sigma=1)
backbone = dict(type="ResNet", depth=18, stem_channels=16, base_channels=16)
head = dict(type="HeatmapHead", in_channels=128, out_channels=17, decoder=codec)
head["deconv_out_channels"] = (8, 8, 8)
model = dict(type="TopdownPoseEstimator", backbone=backbone, head=head)
steps = [dict(type="GetBBoxCenterScale"), dict(type="TopdownAffine", input_size=(32, 32))]
test_dataloader = dict(dataset=dict(type="CocoDataset", pipeline=steps))
"""


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "model.pth"
    torch.save(MODELS.build(Config.fromstring(SOUND, ".py").model).state_dict(), path)
    return path


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ('"ResNet"', '"Resnet"', r"Resnet, which .*a\.py names, .* Did you mean ResNet\?"),
        ('"ResNet"', '"MyNet"', "MyNet, .* Check its spelling.*`custom_imports`"),
        ('"ResNet"', '"mmpretrain.ResNet"', "pip install mmpretrain"),
        ("depth=18", "depth=18, dept=1", r"a\.py, ResNet takes no argument `dept`"),
        ("depth=18", "depth=19", r"build the ResNet of .*a\.py .*invalid depth 19"),
        ("depth=18, ", "", "build the ResNet .*missing .*'depth'"),
        ('type="ResNet", ', "", "has no `type`"),
        ('"MSRAHeatmap"', '"MSRA"', "MSRA, which"),
        (", decoder=codec", "", "no codec"),
        ('"GetBBoxCenterScale"', '"GetBoxCenterScale"', r"Did you mean GetBBoxCenterScale\?"),
        ('"GetBBoxCenterScale"', '"GetBBoxCenterScale", pad=1', "takes no argument `pad`"),
        ('"CocoDataset"', '"CoocDataset"', r"Did you mean CocoDataset\?"),
        (", pipeline=steps", "", "needs a `model`, and a `test_dataloader`"),
        ("depth=18", "depth=eighteen", r"a\.py has an error in line 3 \(NameError: .*eighteen"),
        ("depth=18", "depth=1 / 0", r"line 3 \(ZeroDivisionError"),
        ("depth=18", "depth==18=", r"a\.py has an error in line 3"),
        ("\ncodec", '_base_ = "gone.py"\ncodec', r"gone\.py does not exist, and .*a\.py needs"),
        ("\ncodec", '_base_ = "bad.py"\ncodec', r"bad\.py has an error in line 2 \(KeyError"),
        ("\ncodec", 'custom_imports = dict(imports=["mine"])\ncodec', "No module named 'mine'"),
        ("pipeline=", "metainfo=dict(dataset_name='a'), pipeline=", "lacks keypoint_info"),
        ("pipeline=", "metainfo=dict(from_file='bad.py'), pipeline=", r"bad\.py has an error"),
        ("\ncodec", "# café\ncodec", "Save it as UTF-8"),
    ],
)
def test_a_fault_is_named(right, wrong, message, weights, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [p for p in sys.path if not Path(p, "mmpretrain").exists()])
    (tmp_path / "bad.py").write_text("a = {}\nb = a['c']\n")
    (tmp_path / "a.py").write_text(SOUND.replace(right, wrong), encoding="latin1")
    with pytest.raises(InputError, match=message) as raised:
        Predictor(tmp_path / "a.py", weights)
    assert "\n" not in str(raised.value)


def test_a_config_that_imports_its_classes_works(weights, tmp_path):
    imports = "from mmpose.models import ResNet, TopdownPoseEstimator\n"
    imports += "from mmpose.datasets import CocoDataset\n"
    text = SOUND
    for name in ("ResNet", "TopdownPoseEstimator", "CocoDataset"):
        text = text.replace(f'"{name}"', name)
    (tmp_path / "a.py").write_text(imports + text)
    model = Predictor(tmp_path / "a.py", weights)
    assert model.names[0] == "nose"
    assert model.source.estimator["backbone"]["type"] == "mmpose.models.ResNet"


@pytest.mark.parametrize("read", [read_config, load_checkpoint])
@pytest.mark.parametrize("denied", ["open", "stat"], ids=["the file", "its folder"])
def test_a_missing_permission_is_called_so(read, denied, tmp_path, monkeypatch):
    def deny(*_, **__):
        raise PermissionError(13, "Permission denied")

    (tmp_path / "a.py").write_text("")
    with monkeypatch.context() as patch:  # a file's mode would not stop root
        patch.setattr(Path, denied, deny)
        with pytest.raises(InputError, match=r"a\.py: permission denied"):
            read(tmp_path / "a.py")


def test_other_errors_keep_their_traceback():
    with pytest.raises(ZeroDivisionError), explaining_config_errors():
        divmod(1, 0)
