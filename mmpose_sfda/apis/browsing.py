"""Pictures of what a config would train and test on."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.registry import DefaultScope
from mmpose.registry import DATASETS
from torch.utils.data import default_collate

from mmpose_sfda.adaptation.augment import RandomView, random_crop
from mmpose_sfda.adaptation.datasets.crops import CropDataset
from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.engine.run_config import resolve
from mmpose_sfda.geometry.views import Keypoints, View
from mmpose_sfda.io.images import read_image, write_image
from mmpose_sfda.io.results import new_folder, unused_folder
from mmpose_sfda.io.source_config import read_config
from mmpose_sfda.papers.voxelpose_da.domain_pairs import DomainPairDataset
from mmpose_sfda.rig.frames import MultiViewDataset
from mmpose_sfda.visualization.overlays import outline, overlay, sheet, stack
from mmpose_sfda.visualization.scenes import draw_scene

_HEIGHT = 220


def _labels(infos: list[dict[str, Any]], count: int) -> Keypoints:
    """The labels of `count` keypoints, none of them valid where a sample has none."""
    xy = np.concatenate([info.get("keypoints", np.zeros((1, count, 2))) for info in infos])
    shown = np.concatenate([info.get("keypoints_visible", np.zeros((1, count))) for info in infos])
    return Keypoints(torch.tensor(xy).float(), torch.tensor(shown).float(), torch.tensor(shown > 0))


def _view_tiles(view: View, labels: Keypoints, metainfo: dict[str, Any]) -> list[np.ndarray]:
    xy, _, valid = view.to_view(labels)
    images = view.images.byte().permute(0, 2, 3, 1).numpy()
    return [
        overlay(image, points, metainfo, shown, _HEIGHT)
        for image, points, shown in zip(images, xy.numpy(), valid.numpy())
    ]


def _top_down(dataset: Any, indices: list[int], model: dict[str, Any]) -> np.ndarray:
    inner = dataset.dataset if isinstance(dataset, CropDataset) else dataset
    metainfo = dataset.metainfo
    infos = [inner.get_data_info(index) for index in indices]
    labels = _labels(infos, metainfo["num_keypoints"])
    originals = []
    for info, xy, valid in zip(infos, labels.xy.numpy(), labels.valid.numpy()):
        image = info["img"] if "img" in info else read_image(info["img_path"])
        originals.append(overlay(outline(image, info["bbox"][0]), xy, metainfo, valid, _HEIGHT))
    rows = {"Images, boxes and any labels (left is green)": originals}
    if isinstance(dataset, CropDataset):
        crops = default_collate([dataset[index]["view"] for index in indices])
        rows["Crops"] = _view_tiles(crops, labels, metainfo)
        crops = random_crop(crops, model.get("min_crop_area", 1.0))
        labels = crops.restrict(labels)
        for name in ("view", "teacher_view", "student_view"):
            if name in model:
                view = RandomView(**model[name])(crops, dataset.input_size, labels)
                rows[f"model.{name}"] = _view_tiles(view, labels, metainfo)
    return sheet(rows)


def _multi_view(dataset: MultiViewDataset, indices: list[int]) -> np.ndarray:
    pictures = []
    for item in map(dataset.__getitem__, indices):
        poses = item.get("poses", torch.zeros(0, len(dataset.LAYOUT.keypoints), 3))
        pictures.append(draw_scene(item, poses, dataset.LAYOUT, item["data_samples"].name))
    return stack(pictures)


def _datasets(config: Any) -> Iterator[tuple[str, Any]]:
    for stage in ("train", "test"):
        if loader := config.get(f"{stage}_dataloader"):
            dataset = DATASETS.build(loader.dataset)
            if isinstance(dataset, DomainPairDataset):
                parts = dict(source=dataset.source, target=dataset.target)
                yield from ((name, part) for name, part in parts.items() if part is not None)
            else:
                yield stage, dataset


@isolated()
def browse(
    config: str | Path,
    out: str | Path | None = None,
    count: int = 8,
    seed: int = 0,
    options: dict[str, Any] | None = None,
) -> list[Path]:
    """Draw `count` random samples of each of the config's data sets, and return the files.

    No model is built. An `UnlabelledDataset` is drawn with any labels that it keeps from training.
    """
    settings = read_config(config)
    settings.merge_from_dict(options or {})
    settings = resolve(settings)
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    pictures = {}
    with DefaultScope.overwrite_default_scope("mmpose"):
        for name, dataset in _datasets(settings):
            indices = rng.permutation(len(dataset))[: max(count, 1)].tolist()
            if isinstance(dataset, MultiViewDataset):
                pictures[name] = _multi_view(dataset, indices)
            else:
                pictures[name] = _top_down(dataset, indices, settings.model)
    folder = new_folder(out or unused_folder("browse"))
    for name, picture in pictures.items():
        write_image(folder / f"{name}.jpg", picture)
    return [folder / f"{name}.jpg" for name in pictures]
