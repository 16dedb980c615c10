"""Small labelled projects, written as their own tools write them."""

import cv2
import numpy as np
import pandas as pd
import torch
from safetensors.torch import save_file
from torchvision.models.resnet import BasicBlock

NAMES = ["snout", "leftear", "rightear", "tail base"]
SIZE = 160, 120
_SHAPE = np.array([20, 9 - 7j, 9 + 7j, -20])
_COLOURS = (40, 40, 250), (60, 220, 60), (60, 220, 60), (250, 90, 40)


def pose(middle, angle):
    """(4, 2) the keypoints of a creature that is seen from above."""
    return (_SHAPE * np.exp(1j * angle)).view(float).reshape(-1, 2) + middle


def random_poses(count, seed=0):
    rng = np.random.default_rng(seed)
    return np.array(
        [pose(rng.uniform(25, np.subtract(SIZE, 25)), rng.uniform(0, 7)) for _ in range(count)]
    ).round(2)


def picture(*poses):
    """The ears look alike, so only their place tells left from right. A NaN is not drawn."""
    image = np.full((*SIZE[::-1], 3), 190, np.uint8)
    for points in poses:
        fine = (16 * np.nan_to_num(points)).round().astype(int).tolist()
        seen = np.isfinite(points[:, 0])
        cv2.line(image, fine[0], fine[3] if seen[3] else fine[1], (50,) * 3, 7, cv2.LINE_AA, 4)
        for point, colour, _ in filter(lambda each: each[2], zip(fine, _COLOURS, seen)):
            cv2.circle(image, point, 16 * 4, colour, -1, cv2.LINE_AA, 4)
    return image


def write_table(project, poses, video="day1", names=NAMES, first=0):
    """A folder of DeepLabCut's labels, from (F, K, 2) poses or (F, P, K, 2). Returns the table."""
    folder = project / "labeled-data" / video
    folder.mkdir(parents=True, exist_ok=True)
    rows = [("labeled-data", video, f"img{first + n:03d}.png") for n in range(len(poses))]
    levels = dict(scorer=["me"], bodyparts=names, coords=["x", "y"])
    if poses.ndim == 4:
        levels = dict(scorer=0, individuals=[f"m{n}" for n in range(poses.shape[1])]) | levels
    for row, own in zip(rows, poses):
        bodies = own.reshape(-1, len(names), 2)
        cv2.imwrite(str(folder / row[2]), picture(*bodies) if names == NAMES else picture())
    columns = pd.MultiIndex.from_product(levels.values(), names=list(levels))
    table = pd.DataFrame(poses.reshape(len(poses), -1), pd.MultiIndex.from_tuples(rows), columns)
    table.to_csv(folder / "CollectedData_me.csv")
    return table


def write_backbone(path, width=16):
    """A narrow ResNet-18 with torchvision's names for its weights, which are random."""
    torch.manual_seed(0)
    layers = dict(conv1=torch.nn.Conv2d(3, width, 7, bias=False), bn1=torch.nn.BatchNorm2d(width))
    for n in range(4):
        before, own = width << max(n - 1, 0), width << n
        down = torch.nn.Conv2d(before, own, 1, bias=False), torch.nn.BatchNorm2d(own)
        first = BasicBlock(before, own, downsample=torch.nn.Sequential(*down) if n else None)
        layers[f"layer{n + 1}"] = torch.nn.Sequential(first, BasicBlock(own, own))
    save_file(torch.nn.ModuleDict(dict(layers, fc=torch.nn.Linear(8, 8))).state_dict(), path)
    return path
