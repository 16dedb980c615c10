"""Leeds Sports Pose (Johnson and Everingham, 2010)."""

from typing import Any

import numpy as np
from mmpose.registry import DATASETS

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.arrays import read_mat
from mmpose_sfda.io.download import Download
from mmpose_sfda.papers.maps.datasets.base import WHOLE_IMAGE, NativeDataset, instance

# MPII's pelvis and thorax, at 6 and 7, are not labelled.
_TO_MPII = [0, 1, 2, 3, 4, 5, 0, 0, 12, 13, 6, 7, 8, 9, 10, 11]
_LABELLED = ~np.isin(np.arange(16), (6, 7))


@DATASETS.register_module()
class LSPDataset(NativeDataset):
    """Whole images in MPII's 16 keypoints, occluded ones left out. Both splits hold all 2000."""

    METAINFO = dict(from_file="configs/_base_/datasets/mpii.py")
    DOWNLOAD = Download(
        "LSP",
        "http://sam.johnson.io/research/lsp.html",
        ("lsp", "LSP", "lsp_dataset"),
        """
        joints.mat
        images/im0001.jpg ... im2000.jpg
        """,
    )

    def read_instances(self) -> list[dict[str, Any]]:
        path = self.DOWNLOAD.find(self.root, "joints.mat")
        joints = read_mat(path, "joints")
        if joints.ndim != 3 or joints.shape[:2] != (3, 14):
            raise InputError(
                f"{path} holds joints of shape {joints.shape}, not (3, 14, N). "
                "Use the original LSP: LSP-extended has another format."
            )
        return [
            instance(
                path.parent / f"images/im{number:04d}.jpg",
                WHOLE_IMAGE,
                person[:, :2] - 1,  # MATLAB counts from 1
                (person[:, 2] == 0) & _LABELLED,
            )
            for number, person in enumerate(joints.T[:, _TO_MPII], start=1)
        ]
