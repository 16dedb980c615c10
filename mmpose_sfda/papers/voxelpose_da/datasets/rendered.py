"""Rendered scenes, which need no download."""

from typing import Any

import numpy as np
from mmpose.registry import DATASETS

from mmpose_sfda.rig.frames import Frame, MultiViewDataset
from mmpose_sfda.skeletons.humans import SHELF14
from mmpose_sfda.synthetic.bodies import HUMAN
from mmpose_sfda.synthetic.render import LOOKS
from mmpose_sfda.synthetic.scenes import crowd, photograph, ring_rig


@DATASETS.register_module()
class RenderedScenesDataset(MultiViewDataset):
    """Up to three synthetic people in a ring of cameras, drawn when asked for.

    Args:
        length: The number of frames.
        seed: Sets with different seeds share no frame.
        look: `"studio"` or `"field"`.
        rig: Arguments of `ring_rig`.
    """

    LAYOUT = SHELF14
    ROOM = dict(size=(4000, 4000, 2000), bins=(16, 16, 8), center=(0, 0, 900))
    INPUT_SIZE = (128, 96)
    MAX_PEOPLE = 3

    def __init__(
        self, length: int, seed: int, look: str, rig: dict[str, Any], **options: Any
    ) -> None:
        super().__init__(**options)
        self.length, self.seed, self.look = length, seed, LOOKS[look]
        self.rig = ring_rig(**{"size": self.input_size, **rig})

    def __len__(self) -> int:
        return self.length

    def frame(self, index: int) -> Frame:
        rng = np.random.default_rng([self.seed, index])
        poses = crowd(HUMAN, int(rng.integers(self.MAX_PEOPLE)) + 1, 1200, rng)
        cameras = map(self.rig.cameras.take, range(len(self.rig)))
        images = [photograph(camera, HUMAN, poses, self.look, rng) for camera in cameras]
        joints = poses[:, HUMAN.indices(self.LAYOUT.keypoints)]
        return Frame(f"scene_{index:05d}", self.rig, images, joints)
