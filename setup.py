"""Chooses the requirements, so that an existing MMPose environment stays intact."""

import re
import sysconfig
from importlib.metadata import distributions
from pathlib import Path

from setuptools import find_namespace_packages, setup

# A requirement is left out when the environment holds one of its rivals: pip would
# write over the rival's files, or replace a version that works.
RIVALS = {
    "mmcv-lite": {"mmcv", "onedl-mmcv"},
    "mmengine": {"mmengine-lite", "onedl-mmengine"},
    "chumpy": {"chumpy"},
}


def requirements(site_packages: str) -> list[str]:
    """The lines of requirements.txt that have no rival in `site_packages`."""
    installed = {
        (found.metadata["Name"] or "").lower().replace("_", "-"): found.version
        for found in distributions(path=[site_packages])
    }

    def has_rival(line: str) -> bool:
        name = re.split("[<>=]", line)[0]
        # The pinned version itself is no rival: a wheel built beside it must keep the pin.
        return any(
            rival in installed and line != f"{rival}=={installed[rival]}"
            for rival in RIVALS.get(name, ())
        )

    text = Path(__file__).with_name("requirements.txt").read_text()
    lines = [line.partition("#")[0].strip() for line in text.splitlines()]
    return [line for line in lines if not has_rival(line)]


if __name__ == "__main__":
    code = find_namespace_packages(include=["mmpose_sfda*"], exclude=["*__pycache__"])
    configs = find_namespace_packages(include=["configs*"], exclude=["*__pycache__"])
    setup(
        # purelib is the target environment even under pip's build isolation.
        install_requires=requirements(sysconfig.get_path("purelib")),
        packages=code + [f"mmpose_sfda.{name}" for name in configs],
        package_dir={"mmpose_sfda.configs": "configs"},
    )
