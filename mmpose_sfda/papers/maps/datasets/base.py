"""What the papers' 2D data sets have in common."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.logging import print_log
from mmpose.datasets.datasets import BaseCocoStyleDataset

from mmpose_sfda.errors import InputError, check_choice
from mmpose_sfda.io.arrays import read_npy
from mmpose_sfda.io.download import Download
from mmpose_sfda.io.images import image_size
from mmpose_sfda.papers.maps.datasets.splits import seeded_split
from mmpose_sfda.skeletons.metainfo import inline_metainfo

WHOLE_IMAGE = (0, 0, np.inf, np.inf)
# AnimalPose's numbers, which the other animal data sets borrow.
SPECIES_IDS = dict(dog=1, hound=1, cat=2, sheep=3, horse=4, cow=5, tiger=6)


def instance(
    path: Path, box: Any, xy: np.ndarray, visible: np.ndarray | float = 1, **more: Any
) -> dict[str, Any]:
    """One sample in MMPose's form, from an (x1, y1, x2, y2) box and (K, 2) keypoints."""
    return dict(
        img_path=str(path),
        bbox=np.array(box, np.float32).reshape(1, 4),
        bbox_score=np.ones(1, np.float32),
        keypoints=np.array(xy, np.float32)[None],
        keypoints_visible=(np.broadcast_to(visible, len(xy)) > 0).astype(np.float32)[None],
        **more,
    )


def bounds(xy: np.ndarray) -> np.ndarray:
    """The (..., 4) boxes round (..., K, 2) points."""
    return np.concatenate([xy.min(axis=-2), xy.max(axis=-2)], axis=-1)


class NativeDataset(BaseCocoStyleDataset):
    """A top-down MMPose data set. A subclass describes its download and reads its instances.

    Args:
        data_root: The folder that holds all the data sets.
        split: `"train"` or `"test"`.
        split_root: The `cached_data` folder of the MAPS repository, with the published splits.
            Default: `data_root/cached_data` if it exists, or else a seeded split.
        check_images: Whether a missing image is an error at once.
    """

    DOWNLOAD: Download
    CLIP_TO_IMAGE = True  # boxes end at the image's edge, and keypoints beyond it do not count

    def __init__(
        self,
        data_root: str | None = None,
        split: str = "train",
        split_root: str | None = None,
        check_images: bool = True,
        **options: Any,
    ) -> None:
        check_choice("split", split, ("train", "test"))
        self.root = Path(data_root or "data").expanduser()
        self.split, self.check_images = split, check_images
        self.split_root: Path | None = Path(split_root or self.root / "cached_data").expanduser()
        if not split_root and not self.split_root.is_dir():
            self.split_root = None
        options["metainfo"] = inline_metainfo(options.get("metainfo") or self.METAINFO)
        super().__init__(data_root=str(self.root), **options)

    def read_instances(self) -> list[dict[str, Any]]:
        """The split's samples, each made by `instance`."""
        raise NotImplementedError

    def load_data_list(self) -> list[dict[str, Any]]:
        instances = self.read_instances()
        if not instances:
            raise self.DOWNLOAD.missing(self.root, f"its {self.split} split has no sample")
        if self.check_images:
            self.DOWNLOAD.require(self.root, (each["img_path"] for each in instances))
        for number, each in enumerate(instances):
            each.update(id=number, img_id=number)
        return instances

    def get_data_info(self, idx: int) -> dict[str, Any]:
        info = super().get_data_info(idx)
        self.load_pixels(info)
        if "img" in info:  # MMPose hands this key on, here to the hooks that draw
            info["raw_ann_info"] = dict(pixels_of=idx)
        if self.CLIP_TO_IMAGE:
            size = info["img"].shape[1::-1] if "img" in info else image_size(info["img_path"])
            info["bbox"] = info["bbox"].clip(0, np.tile(size, 2)).astype(np.float32)
            xy = info["keypoints"]
            info["keypoints_visible"] *= ((xy >= -0.5) & (xy <= size)).all(axis=-1)
        return info

    def load_pixels(self, info: dict[str, Any]) -> None:
        """Set `img`, if `LoadImage` could not get it from `img_path`."""

    def annotations(self, *usual: str) -> Path:
        """The `ann_file` that was given, or else the first of the `usual` files that exists."""
        if not self.ann_file:
            return self.DOWNLOAD.find(self.root, *usual)
        self.DOWNLOAD.require(self.root, [self.ann_file])
        return Path(self.ann_file)

    def published(self, name: str) -> np.ndarray | None:
        """One of the published split files, or None, with a note in the log, without them."""
        if self.split_root is None:
            self.note("uses a seeded split, not the paper's. Set `split_root` to compare with it")
            return None
        if not (self.split_root / name).is_file():
            raise InputError(
                f"{self.split_root / name} does not exist. `split_root` must be the cached_data "
                "folder of https://github.com/YuheD/MAPS, or None for a seeded split."
            )
        return read_npy(self.split_root / name)

    def split_indices(self, name: str, groups: np.ndarray, test_share: float) -> np.ndarray:
        """The indices in the published file `name`, or else a seeded split by `groups`."""
        indices = self.published(name)
        if indices is None:
            return seeded_split(groups, test_share, self.split)
        if indices.max() >= len(groups):
            cause = f"the published {name} needs {indices.max() + 1} samples, not {len(groups)}"
            raise self.DOWNLOAD.missing(self.root, cause)
        return indices

    def note(self, text: str) -> None:
        """Warn in the log."""
        print_log(f"{self.DOWNLOAD.name} {text}.", "current", logging.WARNING)


def known_species(species: str | Sequence[str], known: Sequence[str]) -> list[str]:
    """`species` as a list, if each is one of `known`."""
    names = [species] if isinstance(species, str) else list(species)
    if not names or set(names) - set(known):
        raise InputError(f"`species` must be among {', '.join(known)}, not {species}.")
    return names
