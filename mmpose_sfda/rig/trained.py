"""Loads the 3D model of a finished `rig train`, or of a config like it, for prediction."""

from pathlib import Path

import numpy as np
import torch
from mmengine.device import get_device
from mmengine.registry import init_default_scope
from mmengine.structures import BaseDataElement
from mmpose.registry import MODELS
from torch import Tensor

from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.geometry.tracking import body_sizes
from mmpose_sfda.geometry.voxels import Grid
from mmpose_sfda.io.config_errors import explaining_config_errors
from mmpose_sfda.io.plain_configs import check_plain
from mmpose_sfda.io.source_config import read_config
from mmpose_sfda.io.weights import is_final, last_checkpoint
from mmpose_sfda.multiview.bodies import Bodies, Placed
from mmpose_sfda.multiview.following import Refiner
from mmpose_sfda.multiview.triangulation import PoseRays
from mmpose_sfda.rig.ray_pose import RayPose
from mmpose_sfda.skeletons.names import match_names

_MOVED = 100.0  # millimetres
_RESIZED = 2.0


class RigModel:
    """The trained 3D model in a run's `folder`, whose `run_config.py` must be plain data.

    Example:
        >>> frames, joints, scores = RigModel("rig_model").find(rig, poses, keypoint_names)
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        last = last_checkpoint(self.folder)
        checkpoint = load_checkpoint(last) if last else {}
        self.trained_on = checkpoint.get("meta", {}).get("dataset_meta", {})
        if "cameras" not in self.trained_on:
            raise InputError(f"{folder} holds no 3D model. Give --model the --out of `rig train`.")
        if not is_final(checkpoint):
            raise InputError(f"The run in {folder} has not finished. Continue it with --resume.")
        init_default_scope("mmpose")
        config = self.folder / "run_config.py"
        check_plain(config, "Use the file as `rig train` wrote it.", ["model"])
        with explaining_config_errors(config):
            self.model = MODELS.build(read_config(config).model)
        self.model.load_state_dict(checkpoint["state_dict"])
        self.model.to(torch.empty(0, device=get_device()).device).eval()  # with its number
        self.ray_net = self.model.ray_net if isinstance(self.model, RayPose) else None

    def order(self, names: tuple[str, ...]) -> list[int]:
        """Where the model's keypoints stand among `names`, which must be the same skeleton."""
        own = self.model.layout.keypoints
        places = match_names(own, names)
        odd = [name for name, place in zip(own, places) if place is None]
        odd += [name for place, name in enumerate(names) if place not in places]
        if odd:
            raise InputError(
                f"The model in {self.folder} was trained for another skeleton: it has {len(own)} "
                f"keypoints and the input {len(names)}, and only one has {', '.join(odd[:5])}. "
                "Run `rig train` on this input, or name its keypoints with --keypoints."
            )
        return [place for place in places if place is not None]

    def check(self, rig: Rig, names: tuple[str, ...], bodies: Bodies | None) -> None:
        """Stop unless the model fits a recording's skeleton and cameras.

        `RayPose` is bound to a size of body, and `VoxelPose` to the cameras' positions.
        """
        self.order(names)
        net = self.ray_net
        if net and bodies and len(bodies.joints):
            size = float(np.median(body_sizes(bodies.joints.numpy())))
            if not 1 / _RESIZED < size / net.size < _RESIZED:
                raise InputError(
                    f"The model in {self.folder} was trained for bodies of {net.size:.0f} mm, and "
                    f"these span {size:.0f}. Check --units, or run `rig train` on this input."
                )
        moved = torch.cdist(rig.cameras.position, torch.tensor(self.trained_on["cameras"]))
        if not net and (worst := moved.amin(dim=1).max(dim=0)).values > _MOVED:
            raise InputError(
                f"The model in {self.folder} was trained for other cameras: none stood where "
                f"{rig.names[worst.indices]} does. Train it again with this calibration."
            )

    def find(self, rig: Rig, poses: Tensor, names: tuple[str, ...]) -> tuple[Tensor, ...]:
        """The `frames`, `joints` and `scores` of the `Bodies` in (F, V, P, K, 3) poses."""
        order = torch.tensor(self.order(names))
        poses = poses[..., order, :]
        net = self.ray_net
        frames, joints, scores = (
            net.find(rig.cameras, poses)[:3] if net else self._voxels(rig, poses)
        )
        return frames, joints[:, order.argsort()], scores[:, order.argsort()]

    def refiner(self, names: tuple[str, ...]) -> Refiner | None:
        """What places triangulated bodies with the keypoints `names` anew. Voxels cannot."""
        net, order = self.ray_net, torch.tensor(self.order(names))
        if not net:
            return None

        def refine(origins: Tensor, seen: PoseRays, rough: Placed) -> Placed:
            seen = PoseRays(seen.rays[:, :, order], seen.scores[:, :, order], seen.sizes)
            return net.refine(origins, seen, rough.reordered(order)).reordered(order.argsort())

        return refine

    def _voxels(self, rig: Rig, poses: Tensor) -> tuple[Tensor, ...]:
        facts = dict(
            rig=rig,
            room=Grid(**self.trained_on["room"]),
            input_size=self.trained_on["input_size"],
            detection_layout=self.model.layout,
        )
        batch = dict(
            present=torch.ones(1, len(rig), dtype=torch.bool),
            data_samples=[BaseDataElement(metainfo=facts)],
        )
        people = [
            self.model.test_step(dict(batch, detections=frame))[0].pred_instances
            for frame in poses.split(1)
        ]
        joints = torch.cat([each.keypoints for each in people])
        scores = torch.cat([each.scores for each in people]).clamp(max=1)
        frames = torch.repeat_interleave(torch.tensor([len(each) for each in people]))
        return frames, joints, scores[:, None].expand(joints.shape[:2])
