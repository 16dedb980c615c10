"""What an install does to a Python that has not imported the package."""

from tests.tiny import python

STOCK = """
import pkgutil, sys
assert not {"mmengine", "numpy", "torch"} & set(sys.modules)
from mmengine import Config
config = Config.fromfile(sys.argv[1])
from mmpose.apis import init_model
from mmengine.utils.dl_utils import collect_env, mmcv_full_available
collect_env()
print(type(init_model(config, device="cpu").head).__name__, mmcv_full_available())
assert "mmpose_sfda" not in sys.modules and not hasattr(pkgutil, "find_loader")
"""


def test_mmpose_runs_by_itself(tmp_path):
    name = "body_2d_keypoint/topdown_heatmap/coco/td-hm_mobilenetv2_8xb64-210e_coco-256x192.py"
    (tmp_path / "a.py").write_text(f"_base_ = ['mmpose::{name}']")
    assert "HeatmapHead False" in python("-c", STOCK, tmp_path / "a.py", fresh=True)


def test_a_command_ends_with_its_own_last_line(tmp_path):
    code = "from mmpose_sfda_cli.main import main; main()"
    printed = python("-c", code, "rig", "check", "none.toml", cwd=tmp_path, check=False, fresh=True)
    assert printed == "error: none.toml does not exist. Check the path.\n"
