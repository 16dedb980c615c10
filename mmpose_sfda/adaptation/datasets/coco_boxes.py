"""A COCO file as a source of boxes."""

import os
from typing import Any

import numpy as np
from mmpose.datasets.datasets import BaseCocoStyleDataset
from mmpose.registry import DATASETS

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.coco import read_boxes
from mmpose_sfda.io.files import absent_files
from mmpose_sfda.skeletons.names import is_human


@DATASETS.register_module()
class CocoBoxDataset(BaseCocoStyleDataset):
    """The boxes of a COCO file. MMPose's own class drops those that have no keypoints.

    Without `data_prefix`, the images are looked for where labelling tools export them. Where the
    file has the category `person`, a layout of people takes only that.
    """

    def __init__(self, data_prefix: dict[str, str] | None = None, **options: Any) -> None:
        super().__init__(data_prefix=data_prefix or {}, **options)

    def load_data_list(self) -> list[dict[str, Any]]:
        if not os.path.lexists(self.ann_file):
            raise InputError(f"{self.ann_file} does not exist. Check `ann_file` and `data_root`.")
        boxes = read_boxes(self.ann_file, self.data_prefix.get("img"))
        if is_human(list(self.metainfo["keypoint_name2id"])):
            people = [b for b in boxes if b.file.categories.get(b.category, "").lower() == "person"]
            boxes = people or boxes
        if missing := absent_files(box.path for box in boxes if box.path):
            raise InputError(
                f"{len(missing)} image(s) of {self.ann_file} are missing or empty, such as "
                f"{missing[0]}. Put them beside that file or in images/ beside it, or set "
                "`data_prefix.img`."
            )
        return [
            dict(
                id=box.id,
                img_id=box.image_id,
                img_path=str(box.path),
                bbox=box.xyxy[None],
                bbox_score=np.ones(1, np.float32),
            )
            for box in boxes
        ]
