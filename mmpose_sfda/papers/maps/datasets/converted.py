"""MMPose's COCO-style conversions of the data sets, read by MMPose's own classes."""

from pathlib import Path
from typing import Any

from mmpose.datasets.datasets import BaseCocoStyleDataset

from mmpose_sfda.io.arrays import parsing


def read_converted(path: Path, reader: type[BaseCocoStyleDataset]) -> list[dict[str, Any]]:
    """The instances of the file. Its images' names start above `annotations/`, or beside it."""
    folder = path.parent.parent if path.parent.name == "annotations" else path.parent
    with parsing(path, "COCO keypoint annotations"):
        dataset = reader(ann_file=str(path), data_prefix=dict(img=str(folder)), lazy_init=True)
        return dataset.load_data_list()
