"""The Rendered Hand Pose data set (Zimmermann and Brox, 2017)."""

from pathlib import Path
from typing import Any

import numpy as np
from mmpose.datasets.datasets import Rhd2DDataset
from mmpose.registry import DATASETS

from mmpose_sfda.io.arrays import parsing, read_pickle
from mmpose_sfda.io.download import Download
from mmpose_sfda.io.images import read_image
from mmpose_sfda.papers.maps.datasets.base import NativeDataset, bounds, instance
from mmpose_sfda.papers.maps.datasets.converted import read_converted

# Both forms run from each finger's tip to the palm, whatever MMPose's `categories` say.
_PALM_FIRST = [0, 4, 3, 2, 1, 8, 7, 6, 5, 12, 11, 10, 9, 16, 15, 14, 13, 20, 19, 18, 17]
_IMAGE_SIDE = 320


def _square(xy: np.ndarray) -> np.ndarray:
    """The first and last pixels of a square 1.5 times the hand, moved inside the image."""
    box = bounds(xy)
    side = min(round(1.5 * float((box[2:] - box[:2]).max())), _IMAGE_SIDE)
    corner = np.round((box[:2] + box[2:] - side) / 2).clip(0, _IMAGE_SIDE - side)
    return np.concatenate([corner, corner + side - 1])


def _usable(path: Path, hands: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    """Of an image's (21, 3) hands by side, those that are large, visible and clear of the other."""
    kept = []
    for side, hand in hands.items():
        box = _square(hand[:, :2])
        others = [bounds(each[:, :2]) for name, each in hands.items() if name != side]
        covered = sum(
            (np.minimum(box[2:], other[2:]) - np.maximum(box[:2], other[:2]) + 1).clip(0).prod()
            for other in others
        )
        span = box[2] - box[0]
        if span > 64 and (hand[:, 2] > 0).sum() > 16 and covered < 0.3 * (span + 1) ** 2:
            hand = hand[_PALM_FIRST]
            kept.append(instance(path, box, hand[:, :2], hand[:, 2], mirror=side == "right"))
    return kept


@DATASETS.register_module()
class NativeRHDDataset(NativeDataset):
    """Square crops of single hands in H3D's order. Right hands are mirrored into left ones.

    `ann_file` may name a file in either form.
    """

    METAINFO = dict(from_file="configs/_base_/datasets/onehand10k.py")
    DOWNLOAD = Download(
        "RHD",
        "https://lmb.informatik.uni-freiburg.de/resources/datasets/RenderedHandposeDataset.en.html",
        ("RHD_published_v2", "RHD/RHD_published_v2", "rhd"),
        """
        training/anno_training.pickle and training/color/00000.png ...
        evaluation/anno_evaluation.pickle and evaluation/color/00000.png ...
        or MMPose's annotations/rhd_{train,test}.json in place of the pickles
        """,
    )

    def read_instances(self) -> list[dict[str, Any]]:
        part = "training" if self.split == "train" else "evaluation"
        path = self.annotations(f"{part}/anno_{part}.pickle", f"annotations/rhd_{self.split}.json")
        images: dict[Path, dict[str, np.ndarray]] = {}
        with parsing(path, "21 keypoints for each hand, and which hand it is"):
            if path.suffix == ".json":
                for each in read_converted(path, Rhd2DDataset):
                    hand = np.c_[each["keypoints"][0], each["keypoints_visible"][0]]
                    side = each["raw_ann_info"]["hand_type"]
                    images.setdefault(Path(each["img_path"]), {})[side] = hand
            else:
                for number, each in read_pickle(path).items():
                    left, right = np.reshape(each["uv_vis"], (2, 21, 3))
                    images[path.parent / f"color/{number:05d}.png"] = dict(left=left, right=right)
            return [hand for image, hands in images.items() for hand in _usable(image, hands)]

    def load_pixels(self, info: dict[str, Any]) -> None:
        if info["mirror"]:
            info["img"] = np.ascontiguousarray(read_image(info["img_path"])[:, ::-1])
            last = info["img"].shape[1] - 1
            info["keypoints"][..., 0] = last - info["keypoints"][..., 0]
            info["bbox"][:, [0, 2]] = last - info["bbox"][:, [2, 0]]
