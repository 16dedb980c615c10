"""A rig's cameras correct each other's labels."""

from pathlib import Path

import numpy as np
import torch

from mmpose_sfda.adaptation.labelling import REFINERS, Labels, Refiner, above_floor
from mmpose_sfda.adaptation.pool import Pool
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.rig_clips import RigClips
from mmpose_sfda.io.sampling import whole_groups
from mmpose_sfda.multiview.reprojection import reprojected

# Of at least so many of a rig's poses, this share must join a body. Fewer would do so by chance.
_ENOUGH_POSES, _FEWEST_JOINED = 32, 0.2


@REFINERS.register_module()
class RigRefiner(Refiner):
    """Triangulates the cameras' labels, and gives each crop the reprojection.

    Args:
        clips: The `rig.json` that `adapt --calibration` writes.
        floor: As that of `ConsensusLoss`. It is higher, since two wrong views can agree.
    """

    def __init__(self, clips: str, floor: float = 0.55) -> None:
        self.clips, self.floor = RigClips.read(Path(clips)), floor

    def subset(self, pool: Pool, count: int) -> np.ndarray:
        """Whole moments."""
        return whole_groups(self.clips.moments(self._rows(pool)), count)

    def __call__(self, labels: Labels, pool: Pool) -> Labels:
        rows = self._rows(pool)
        views, moments = self.clips.views[rows["clip"]], self.clips.moments(rows)
        found, joined = reprojected(self.clips.rig, views, moments, labels.keypoints)
        joined = joined[views >= 0].float()
        if len(joined) >= _ENOUGH_POSES and joined.mean() < _FEWEST_JOINED:
            raise InputError(
                f"Only {joined.mean():.0%} of the poses agree with another camera's. The "
                "calibration or an offset may be wrong, or the model too poor here. Run `rig "
                "check`, or adapt without --calibration."
            )
        sure = above_floor(found.score, self.floor) | torch.from_numpy(views < 0)[:, None]
        return labels.changed(xy=found.xy, score=found.score, valid=found.valid & sure)

    @staticmethod
    def _rows(pool: Pool) -> np.ndarray:
        if pool.rows is None:
            raise InputError("RigRefiner needs each crop's camera. Use `adapt --calibration`.")
        return pool.rows
