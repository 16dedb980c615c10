"""POST's prior: a network that says how far a pose is from those of the source domain."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.model import BaseModel
from mmpose.registry import DATASETS, MODELS
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import Dataset

from mmpose_sfda.adaptation.losses.base import run_progress
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.engine.datasets import build_dataset
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.io.weights import is_final, last_checkpoint, load_strictly

_CODE, _LAYERS = 6, 5  # values for each bone, and hidden layers
_NEIGHBOURS, _CANDIDATES, _MOST_POSES = 5, 64, 50_000
# The concentrations of the von Mises noise. A stage of the training adds the next ones, until a
# share of the run. None is a clean pose.
_STAGES = ((0.2, (0.5, 1, 2)), (0.47, (4, 8)), (1.0, (None, None)))


def distance_to_poses(directions: Tensor, clean: Tensor) -> Tensor:
    """(B,) the mean distance to the five nearest of the (N, bones, 2) `clean` poses.

    Two poses are as far apart as their bones' unit vectors are on average.
    """
    rough = torch.cdist(directions.flatten(1), clean.flatten(1))
    near = clean[rough.topk(min(_CANDIDATES, len(clean)), largest=False).indices]
    distances = (near - directions[:, None]).norm(dim=-1).mean(dim=-1)
    return distances.topk(min(_NEIGHBOURS, len(clean)), largest=False).values.mean(dim=1)


@DATASETS.register_module()
class KeypointsOnlyDataset(Dataset):
    """The (K, 2) poses of a top-down data set, NaN where unlabelled. It decodes no picture."""

    def __init__(self, dataset: dict[str, Any] | None) -> None:
        labelled = build_dataset(dataset)
        self.metainfo = labelled.metainfo
        chosen = evenly(torch.arange(len(labelled)).numpy(), _MOST_POSES).tolist()
        poses = []
        for info in map(labelled.get_data_info, chosen):
            known = torch.tensor(info["keypoints_visible"][0] > 0)
            poses.append(
                torch.tensor(info["keypoints"][0]).float().where(known[:, None], torch.nan)
            )
        self.poses = torch.stack(poses)

    def __len__(self) -> int:
        return len(self.poses)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        return dict(poses=self.poses[index])


@MODELS.register_module()
class PosePrior(BaseModel):
    """Learns `distance_to_poses` from a `KeypointsOnlyDataset`, whose bones it turns at random.

    Args:
        bones: Pairs of keypoint indices. Each is encoded with the first earlier one that it meets.
        width: Of the hidden layers.
    """

    bones: Tensor

    def __init__(self, bones: Sequence[Sequence[int]], width: int = 512) -> None:
        super().__init__()
        self.register_buffer("bones", torch.tensor(bones))
        self.parents = [
            next((other for other in range(number) if {*bones[other]} & {*bone}), None)
            for number, bone in enumerate(bones)
        ]
        self.encoders = nn.ModuleList(
            nn.Sequential(
                nn.Linear(2 if parent is None else 2 + _CODE, 2 + _CODE),
                nn.LeakyReLU(),
                nn.Linear(2 + _CODE, _CODE),
            )
            for parent in self.parents
        )
        self.layers = nn.Sequential()
        for inputs in [_CODE * len(bones)] + [width] * (_LAYERS - 1):
            self.layers.extend([nn.Linear(inputs, width), nn.ReLU()])
        self.last = nn.Linear(width, 1)
        for layer in self.modules():
            if isinstance(layer, nn.Linear) and layer is not self.last:
                nn.init.kaiming_normal_(layer.weight)

    @classmethod
    def load(cls, path: str | None, hint: str) -> PosePrior:
        """The frozen prior of a checkpoint, or of a finished run's folder."""
        given = Path(path or "").expanduser()
        file = last_checkpoint(given) if path and given.is_dir() else given
        if not (file and file.is_file()):
            cause = f"{path} does not exist" if path else "is not set"
            raise InputError(f"POST's `prior` {cause}. {hint}")
        checkpoint = load_checkpoint(file)
        weights = checkpoint.get("state_dict", {})
        if not {"bones", "last.weight"} <= weights.keys():
            raise InputError(f"{file} holds no PosePrior. {hint}")
        if file != given and not is_final(checkpoint):
            raise InputError(f"The run in {path} has not finished. Continue it with --resume.")
        prior = cls(weights["bones"].tolist(), weights["last.weight"].shape[1])
        load_strictly(prior, weights, file)
        return prior.requires_grad_(False)

    def check_keypoints(self, count: int) -> None:
        """Stop unless the bones fit a layout of so many keypoints."""
        if not 0 <= self.bones.min() <= self.bones.max() < count:
            raise InputError(
                f"The prior's `bones` name keypoints {self.bones.min()} to {self.bones.max()}, "
                f"but the data has {count}. Use a prior for this layout."
            )

    def check_dataset(self, dataset: KeypointsOnlyDataset) -> None:
        """Keep the data set's whole poses, to measure distances from."""
        self.check_keypoints(dataset.poses.shape[1])
        clean = self.directions(dataset.poses.to(self.bones.device))
        self.clean = clean[clean.isfinite().flatten(1).all(dim=1)]
        if not len(self.clean):
            raise InputError("No pose has both ends of all the `bones` labelled. Name fewer bones.")

    def directions(self, poses: Tensor) -> Tensor:
        """(B, bones, 2) the unit vector of each bone of (B, K, 2) poses."""
        return F.normalize(poses[:, self.bones[:, 1]] - poses[:, self.bones[:, 0]], dim=-1, eps=0.1)

    def distance(self, directions: Tensor) -> Tensor:
        """(B,) the network's estimate."""
        codes: list[Tensor] = []
        for own, parent, encode in zip(directions.unbind(1), self.parents, self.encoders):
            codes.append(encode(own if parent is None else torch.cat([own, codes[parent]], dim=1)))
        return F.softplus(self.last(self.layers(torch.cat(codes, dim=1)))[:, 0], beta=20)

    def forward(self, poses: Tensor, mode: str = "tensor") -> Any:
        directions = self.directions(poses)
        if mode != "loss":
            return self.distance(directions)
        whole = directions.isfinite().flatten(1).all(dim=1)[:, None, None]
        others = self.clean[torch.randint(len(self.clean), (len(poses),))]
        directions, is_clean = _disturbed(directions.where(whole, others))
        truth = distance_to_poses(directions, self.clean) * ~is_clean
        return dict(loss_distance=F.mse_loss(self.distance(directions), truth))


def _disturbed(directions: Tensor) -> tuple[Tensor, Tensor]:
    """The bones under the noise of the run's current stage, and (B,) which poses got none."""
    kinds: list[float] = []
    for end, added in _STAGES:
        kinds += [each or 0 for each in added]
        if run_progress() < end:
            break
    concentration = directions.new_tensor(kinds)[torch.randint(len(kinds), (len(directions),))]
    is_clean = concentration == 0
    noise = torch.distributions.VonMises(0 * concentration, concentration + is_clean)
    turn = noise.sample(directions.shape[1:2]).T * ~is_clean[:, None]
    turned = torch.view_as_complex(directions.contiguous()) * (1j * turn).exp()
    return torch.view_as_real(turned), is_clean
