"""Chooses the requirements, so that an existing MMPose environment stays intact."""

import re
import sys
import sysconfig
from importlib.metadata import distributions
from pathlib import Path

from setuptools import find_namespace_packages, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
# A requirement is left out when the environment holds one of its rivals: pip would
# write over the rival's files, or replace a version that works.
RIVALS = {
    "mmcv-lite": {"mmcv", "onedl-mmcv"},
    "mmengine": {"mmengine-lite", "onedl-mmengine"},
    "chumpy": {"chumpy"},
    "xtcocotools": {"xtcocotools"},
}


def requirements(site_packages: str) -> list[str]:
    """The lines of requirements.txt that have no rival in `site_packages`."""
    installed = {
        found.name.lower().replace("_", "-"): found.version
        for found in distributions(path=[site_packages])
        if any(map(found.read_text, ("METADATA", "PKG-INFO")))
        and "+mmpose.sfda" not in found.version  # our own stand-in
    }

    def has_rival(line: str) -> bool:
        name = re.split("[<>=]", line)[0]
        # The pinned version itself is no rival: a wheel built beside it must keep the pin.
        return any(
            rival in installed and line != f"{rival}=={installed[rival]}"
            for rival in RIVALS.get(name, ())
        )

    lines = [
        line.partition("#")[0].strip()
        for line in (ROOT / "requirements.txt").read_text().splitlines()
    ]
    return [line for line in lines if line and not has_rival(line)]


def with_stand_in(lines: list[str]) -> list[str]:
    """A checkout names its own xtcocotools by path. A source archive and its wheel have none."""
    folder = ROOT / "xtcocotools_stand_in"
    if not folder.is_dir() or "sdist" in sys.argv:
        return lines
    name = "xtcocotools"
    return [f"{name} @ {folder.as_uri()}" if line.startswith(name) else line for line in lines]


class BuildWithStartupFiles(build_py):
    """Also puts into site-packages the two files that tell Python what to run at its start."""

    def run(self) -> None:
        super().run()
        installed = vars(self.get_finalized_command("install"))["install_lib"]
        for path in ROOT.glob("mmpose_sfda_startup/mmpose_sfda.*"):
            self.copy_file(str(path), installed if self.editable_mode else self.build_lib)


if __name__ == "__main__":
    code = find_namespace_packages(include=["mmpose_sfda*"], exclude=["*__pycache__", "*.egg-info"])
    configs = find_namespace_packages(include=["configs*"], exclude=["*__pycache__"])
    setup(
        # purelib is the target environment even under pip's build isolation.
        install_requires=with_stand_in(requirements(sysconfig.get_path("purelib"))),
        packages=code + [f"mmpose_sfda.{name}" for name in configs],
        package_dir={"mmpose_sfda.configs": "configs"},
        cmdclass=dict(build_py=BuildWithStartupFiles),
    )
