"""Synthetic poses in the room of a real rig. The model draws their detections as it trains."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmpose.registry import DATASETS
from scipy.spatial.transform import Rotation

from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.geometry.tracking import body_sizes
from mmpose_sfda.io.calibration import read_calibration
from mmpose_sfda.io.poses3d import read_poses
from mmpose_sfda.multiview.rooms import sees
from mmpose_sfda.rig.frames import Frame, MultiViewDataset
from mmpose_sfda.skeletons.convert import convert
from mmpose_sfda.skeletons.humans import layout_named
from mmpose_sfda.skeletons.names import mirror_order
from mmpose_sfda.synthetic.variety import confident, generated, varied

_POSES, _FEWEST_OWN = 64_000, 20
_SPOTS, _USUAL_SPOTS = 4096, 3072
_SIZE_SPREAD = 0.08


@DATASETS.register_module()
class SimulatedRigDataset(MultiViewDataset):
    """Scenes that need no label and no image: poses, turned and placed where two cameras see them.

    Args:
        calibration: A file that `rig check` reads, under `data_root` if that is given.
        layout: The joints; see `layout_named`.
        poses: A poses3d.json of this rig, whose confident poses join the generator's.
        generated_share: Of the poses, where both kinds are at hand.
        units, up, image_size: As for `rig check`.
        people: The most in a scene. The fewest are `fewest_people`.
        apart: The least distance between two, as a share of their size.
        length: The number of scenes. Default: enough for 64,000 poses.
        room: A `Grid`. Default: the box round the `poses`, with a body's size to spare.
    """

    INPUT_SIZE = (800, 608)

    def __init__(
        self,
        calibration: str,
        layout: Any,
        poses: str | None = None,
        data_root: str | None = None,
        generated_share: float = 0.3,
        units: str | None = None,
        up: str | None = None,
        image_size: Sequence[int] | None = None,
        people: int = 5,
        fewest_people: int = 1,
        apart: float = 0.3,
        length: int | None = None,
        seed: int = 0,
        room: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        rig = read_calibration(Path(data_root or "", calibration), units, up).rig
        sizes = rig.cameras.size if image_size is None else torch.tensor(image_size).float()
        self.rig = Rig(rig.names, rig.cameras._replace(size=sizes.expand(len(rig), 2)))
        self.LAYOUT, self.MAX_PEOPLE = layout_named(layout), people
        own = np.zeros((0, len(self.LAYOUT.keypoints), 3))
        if poses:
            names, joints, scores = read_poses(Path(poses).expanduser())
            own = confident(joints, scores)
            own = convert(torch.from_numpy(own), names, self.LAYOUT.keypoints).numpy()
            if np.isnan(own).all(axis=(1, 2)).any():
                raise InputError(
                    f"{poses} shares too few keypoints with {self.LAYOUT.name}. Give the model and "
                    "the data set its keypoints as their `layout`."
                )
        if not room and not len(own):
            raise InputError(
                "SimulatedRigDataset needs a `room`, or `poses` that show where it is."
            )
        self.ROOM = room or self._room_round(own)
        super().__init__(**options)
        rng, length = np.random.default_rng(seed), length or _POSES // people
        made = self._placed(self._poses(own, length * people, generated_share, rng), own, rng)
        self.scenes = made.reshape(length, people, -1, 3).astype(np.float32)
        centres = np.nanmean(self.scenes[..., :2], axis=2)
        gaps = np.linalg.norm(centres[:, :, None] - centres[:, None], axis=-1)
        crowded = np.tril(gaps < apart * np.median(body_sizes(made)), -1).any(axis=2)
        absent = np.arange(people) >= rng.integers(fewest_people, people + 1, (length, 1))
        self.scenes[crowded | absent] = np.nan

    @staticmethod
    def _room_round(poses: np.ndarray) -> dict[str, Any]:
        low, high = np.nanquantile(poses.reshape(-1, 3), [0.005, 0.995], axis=0)
        size = high - low + np.median(body_sizes(poses)) * np.array([1, 1, 0.2])
        return dict(size=size.tolist(), bins=(80, 80, 20), center=((low + high) / 2).tolist())

    def _poses(
        self, own: np.ndarray, count: int, share: float, rng: np.random.Generator
    ) -> np.ndarray:
        names, enough = self.LAYOUT.keypoints, len(own) >= _FEWEST_OWN
        made = generated(names, max(1, round(count * share)) if enough else count, own, rng)
        if made is None and not enough:
            raise InputError(
                f"There are {len(own)} confident 3D poses to learn from, and a skeleton that the "
                f"generator does not know needs {_FEWEST_OWN}. Give a longer take, or name the "
                "keypoints with --keypoints."
            )
        parts = [] if made is None else [made]
        if rest := count - sum(map(len, parts)):
            parts.append(varied(own, rest, mirror_order(names), rng))
        return rng.permutation(np.concatenate(parts))

    def _views(self, spots: np.ndarray) -> np.ndarray:
        return sees(self.rig.cameras, torch.tensor(spots).float()).sum(dim=0).numpy()

    def _spots(self, height: float, own: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Where bodies may be: mostly near the rig's `own`, or else where most cameras look."""
        spots = self.room.center + rng.uniform(-0.5, 0.5, (_SPOTS, 3)) * self.room.size
        spots[:, 2] = height
        if len(own):
            near = rng.choice(np.nanmean(own, axis=1), _USUAL_SPOTS)
            spots[:_USUAL_SPOTS, :2] = rng.normal(near, 0.25 * np.median(body_sizes(own)))[:, :2]
        else:
            counts = self._views(spots)
            spots[:_USUAL_SPOTS] = rng.choice(spots[counts >= 0.75 * counts.max()], _USUAL_SPOTS)
        if not (seen := self._views(spots) >= 2).any():
            raise InputError("No two cameras see any part of the `room`. Run `rig check`.")
        return spots[seen]

    def _placed(self, poses: np.ndarray, own: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        count, height = len(poses), np.median(np.nanmean(poses[..., 2], axis=1))
        spots = self._spots(height, own, rng)
        base = np.nanmean(poses, axis=1, keepdims=True)
        base[..., 2] = np.nanmin(poses[..., 2], axis=1, keepdims=True)
        turn = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi, (count, 1))).as_matrix()
        poses = (poses - base) @ turn * rng.lognormal(0, _SIZE_SPREAD, (count, 1, 1))
        base[:, 0, :2] = spots[rng.integers(len(spots), size=count), :2]
        return poses + base

    @property
    def metainfo(self) -> dict[str, Any]:
        """The joints, and what `rig predict` must know of the rig. Checkpoints hold it."""
        return dict(
            super().metainfo,
            cameras=self.rig.cameras.position.tolist(),
            room=vars(self.room),
            input_size=self.input_size,
        )

    def __len__(self) -> int:
        return len(self.scenes)

    def frame(self, index: int) -> Frame:
        return Frame(f"scene_{index:05d}", self.rig, (), self.scenes[index])
