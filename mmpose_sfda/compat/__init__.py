"""Patches of other packages. Each turns a failure into a result, or acts in our own runs alone.

Those that MMPose needs before anything has imported this package are in `mmpose_sfda_startup`.
"""

import mmpose_sfda_startup
from mmpose_sfda.compat import configs, loading, processes


def apply() -> None:
    """Make MMPose import, load checkpoints safely and run in several processes."""
    mmpose_sfda_startup.install()  # for a Python that skipped its start-up files
    processes.allow_ddp_on_cpu()
    loading.patch_mmengine()
    configs.format_each_config_once()
    configs.format_only_on_request()
