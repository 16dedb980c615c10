"""Hand-3D-Studio (Zhao et al., 2020), in RegDA's preprocessed crop."""

from typing import Any

import numpy as np
from mmpose.registry import DATASETS

from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.download import Download
from mmpose_sfda.io.files import read_json
from mmpose_sfda.papers.maps.datasets.base import WHOLE_IMAGE, NativeDataset, instance
from mmpose_sfda.papers.maps.datasets.splits import shuffled_cut


@DATASETS.register_module()
class H3DDataset(NativeDataset):
    """Whole crops of hands that hold no object. Each finger runs from its knuckle to its tip."""

    METAINFO = dict(from_file="configs/_base_/datasets/onehand10k.py")
    DOWNLOAD = Download(
        "H3D",
        "RegDA's preprocessed H3D_crop.tar (https://github.com/thuml/Transfer-Learning-Library); "
        "the original release is not read",
        ("H3D_crop", "H3D/H3D_crop"),
        """
        annotation.json
        <each `name` in it>
        """,
    )

    def read_instances(self) -> list[dict[str, Any]]:
        path = self.DOWNLOAD.find(self.root, "annotation.json")
        with parsing(path, "a list of {name, keypoint2d (21 x 2), without_object}"):
            samples = [each for each in read_json(path) if int(each["without_object"]) == 1]
            return [
                instance(path.parent / s["name"], WHOLE_IMAGE, np.reshape(s["keypoint2d"], (21, 2)))
                for s in shuffled_cut(samples, self.split)
            ]
