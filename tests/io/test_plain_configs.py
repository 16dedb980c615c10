"""A model's folder is data: nothing in it runs, and nothing that it names."""

import json
import shutil
from unittest.mock import Mock

import pytest
import torch
from mmengine import Config

from mmpose_sfda.apis.box_options import BoxOptions
from mmpose_sfda.apis.models import choose_model
from mmpose_sfda.compat.shipped import MMPOSE_FILES
from mmpose_sfda.engine.run_config import resolve, write_config
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.footage import Clip, Footage
from mmpose_sfda.io.source_config import read_config
from mmpose_sfda.rig import trained
from tests.tiny import ROOT

CODE = "import pathlib\npathlib.Path('ran').touch()\n"
LAYOUT = "configs/_base_/datasets/coco.py"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A model's folder with a script in it, from which modules can be imported."""
    (tmp_path / "adapted.pth").touch()
    (tmp_path / "script.py").write_text(CODE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CODE, "code in line 1"),
        ("a = 1\nmodel = dict(type=open('ran', 'w'))", "code in line 2"),
        ("_base_ = ['script.py']", "code in line 1"),
        ("a = '{{fileDirname}}'", "template"),
        ("model = (", "not valid Python"),
        ("custom_imports = dict(imports=['script'])", "imports script.*--plugin"),
        ("model = dict(type='script')", "no part of a model"),
        ("model = dict(head=dict(type='pathlib.Path.touch', self='ran'))", "no part"),
        ("model = dict(type='mmengine.load', file='a.pkl')", "no part"),
        ('model = dict(nms=dict(type=\'open("ran", "w")\'))', "no part"),
        ("model = dict(type='A', _scope_='script')", "_scope_"),
        ("model = dict(type='TeacherStudent', estimator='script.py')", "names the file"),
        ("test_dataloader = dict(metainfo=dict(from_file='script.py'))", "names the file"),
    ],
)
def test_a_config_that_is_more_than_data_is_refused(folder, text, cause):
    (folder / "config.py").write_text(text)
    with pytest.raises(InputError, match=f"not plain data.*{cause}.*leave out --model"):
        choose_model(None, None, folder)


def test_what_we_write_is_read_without_being_run(folder, monkeypatch):
    head = dict(type="mmpose.models.HeatmapHead", metainfo=LAYOUT, kept=range(3), name="{{a}}\n'")
    neck = dict(type="mmdet.ChannelMapper", act=dict(type="torch.nn.SiLU"), sizes=(1, [-2.5e-7]))
    values = dict(model=dict(head=head, neck=neck), custom_imports=dict(imports=["mmpose.codecs"]))
    write_config(Config(values), folder / "config.py")
    monkeypatch.delattr(Config, "fromfile")
    assert read_config(choose_model(None, None, folder).config).to_dict() == values
    (folder / LAYOUT).parent.mkdir(parents=True)  # MMPose prefers this to its own copy
    shutil.copy(MMPOSE_FILES / LAYOUT, folder / LAYOUT)
    choose_model(None, None, folder)
    shutil.copy("script.py", folder / LAYOUT)
    with pytest.raises(InputError, match="names the file"):
        choose_model(None, None, folder)


def test_the_detector_that_a_folder_names_is_data_too(folder):
    (folder / "config.py").write_text("model = dict()")
    footage = Footage([Clip(folder / "a.png", None, "a.png")], folder)

    def chosen(config, **given):
        usual = dict(detector=[config, "a.pth"])
        (folder / "summary.json").write_text(json.dumps(dict(version=1, usual_boxes=usual)))
        options = BoxOptions(**given)
        options.default_to(choose_model(None, None, folder).usual_boxes, footage)
        return options.detector

    for config in ("config.py", "mmdet::rtmdet/rtmdet_m_8xb32-300e_coco.py"):
        assert chosen(config) == [config, "a.pth"]
    for config in ("script.py", "mmdet::../script.py", f"mmdet::{folder}/script.py"):
        with pytest.raises(InputError, match="give it to --detector"):
            chosen(config)
    assert chosen("script.py", boxes="whole") is None


def test_a_rigs_model_runs_no_code_either(folder, monkeypatch):
    torch.save(dict(meta=dict(dataset_meta=dict(cameras=[]))), folder / "iter_1.pth")
    (folder / "last_checkpoint").write_text("iter_1.pth")
    (folder / "run_config.py").write_text(CODE)
    monkeypatch.setattr(trained, "is_final", lambda _: True)
    with pytest.raises(InputError, match=r"run_config\.py is not plain data"):
        trained.RigModel(folder)
    run = resolve(read_config(ROOT / "configs/voxelpose_da/shelf_simulated.py"))
    write_config(run, folder / "run_config.py")
    monkeypatch.setattr(trained.MODELS, "build", Mock(side_effect=InputError("It got this far.")))
    with pytest.raises(InputError, match="this far"):
        trained.RigModel(folder)
