"""The only place that patches other packages. Each patch acts only where it is needed."""

import warnings

from mmpose_sfda.compat import binaries, checkpoints, configs, drawing, processes


def apply() -> None:
    """Make MMPose import, load checkpoints safely and run in several processes."""
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")  # hence the setuptools pin
    stand_ins = [binaries.stand_in_for_mmcv_ops(), binaries.stand_in_for_coco_masks()]
    if any(stand_ins):
        processes.import_first_in_children(apply)
    processes.allow_ddp_on_cpu()
    checkpoints.load_safely_in_mmengine()
    configs.format_each_config_once()
    configs.keep_spaces_in_options()
    drawing.allow_drawing_keypoints()
