import runpy

import pytest

from tests.tiny import ROOT

requirements = runpy.run_path(str(ROOT / "setup.py"))["requirements"]


@pytest.mark.parametrize(
    ("installed", "left_out"),
    [
        ("mmcv", ["mmcv-lite>=2.1.0,<2.2"]),
        ("onedl_mmcv", ["mmcv-lite>=2.1.0,<2.2"]),
        ("mmengine-lite", ["mmengine>=0.10.7,<0.11"]),
        ("chumpy", ["chumpy==0.66"]),
        ("chumpy 0.66", []),
        ("mmcv-lite", []),
        ("xtcocotools 1.14.3", ["xtcocotools==1.14.3+mmpose.sfda.1"]),
        ("xtcocotools 1.14.3+mmpose.sfda.0", []),
    ],
)
def test_a_rival_in_the_environment_is_left_alone(tmp_path, installed, left_out):
    everything = requirements(str(tmp_path))
    info = tmp_path / "site" / "rival-1.0.dist-info"
    info.mkdir(parents=True)
    name, version, *_ = [*installed.split(), "1.0"]
    (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    kept = requirements(str(info.parent))
    assert [line for line in everything if line not in kept] == left_out
