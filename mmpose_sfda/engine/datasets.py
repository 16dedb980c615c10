"""Builds a data set that another one wraps."""

from typing import Any

from mmpose.registry import DATASETS

from mmpose_sfda.errors import InputError, MissingDataError


def build_dataset(config: dict[str, Any] | None) -> Any:
    """The data set, which has at least one sample."""
    if config is None:
        raise InputError("The config names no data to train on. Set `train_dataset`.")
    try:
        dataset = DATASETS.build(config)
    except AssertionError as error:
        if "does not exist" not in str(error):  # MMPose's words for a missing `ann_file`
            raise
        raise MissingDataError(f"{error}. Check `ann_file` and `data_root`.") from error
    except ValueError as error:
        if "need at least one array" not in str(error):  # mmengine's words for an empty one
            raise
        dataset = ()
    if len(dataset) == 0:
        raise InputError(
            f"{config.get('ann_file', config['type'])} gives no instance to train on. Each needs a "
            "box with an area; a COCO file with no keypoints needs the type CocoBoxDataset."
        )
    return dataset
