"""A label refiner: a keypoint far outside its instance's box is not learnt."""

import torch

from mmpose_sfda.adaptation.labelling import REFINERS, Labels, Refiner
from mmpose_sfda.adaptation.pool import Pool


@REFINERS.register_module()
class InsideBox(Refiner):
    """`margin` is how far outside a keypoint may lie, as a share of the box's side."""

    def __init__(self, margin: float = 0.05) -> None:
        self.margin = margin

    def __call__(self, labels: Labels, pool: Pool) -> Labels:
        assert pool.rows is not None, "Only `adapt` keeps each crop's box."
        near, far = torch.tensor(pool.rows["box"].copy())[:, None].chunk(2, dim=2)
        slack = self.margin * (far - near)
        xy, _, valid = labels.keypoints  # (N, K, 2) pixels, and (N, K) which are learnt
        inside = ((xy >= near - slack) & (xy <= far + slack)).all(dim=2)
        return labels.changed(valid=valid & inside)
