"""Released VoxelPose weights under VoxelPoseDA's names."""

import re
from pathlib import Path

from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.weights import estimator_weights, save_checkpoint

_NETWORKS = ("proposal_net.v2v", "pose_net.v2v"), ("proposal_net.column", "pose_net.planes")
_RENAMES = [
    # MMPose 0.x, whose V2VNet is the one that we use.
    (r"^human_detector\.center_net\.", "proposal_net.v2v."),
    (r"^pose_regressor\.pose_net\.", "pose_net.v2v."),
    (r"^backbone\.backbone\.", "backbone."),
    (r"^backbone\.keypoint_head\.", "head."),
    (r"^backbone\.neck\.", "neck."),
    # Faster VoxelPose's, which goes on as Microsoft's does.
    (r"^pose_net\.center_net\.output_hm\.", "proposal_net.roots."),
    (r"^pose_net\.center_net\.output_size\.", "proposal_net.boxes."),
    (r"^pose_net\.center_net\.", "proposal_net.floor."),
    (r"^pose_net\.c2c_net\.output_hm\.", "proposal_net.column.output_layer."),
    (r"^pose_net\.c2c_net\.", "proposal_net.column."),
    (r"^joint_net\.conv_net\.", "pose_net.planes."),
    (r"^joint_net\.weight_net\.heatmap_feature_net\.", "pose_net.sharpness."),
    (r"^joint_net\.weight_net\.output\.", "pose_net.trust."),
    # Microsoft's, which numbers the layers that MMPose names.
    (r"^root_net\.v2v_net\.", "proposal_net.v2v."),
    (r"^pose_net\.v2v_net\.", "pose_net.v2v."),
    (r"^backbone\.(deconv_layers|final_layer)\.", r"head.\1."),
    (r"(front_layers\.0\.block|skip_con)\.0\.(weight|bias)$", r"\1.conv.\2"),
    (r"(front_layers\.0\.block|skip_con)\.1\.(\w+)$", r"\1.bn.\2"),
    (r"res_branch\.0\.(\w+)$", r"res_branch.0.conv.\1"),
    (r"res_branch\.1\.(\w+)$", r"res_branch.0.bn.\1"),
    (r"res_branch\.3\.(\w+)$", r"res_branch.1.conv.\1"),
    (r"res_branch\.4\.(\w+)$", r"res_branch.1.bn.\1"),
]


def renamed(key: str) -> str:
    """Our name for one released weight."""
    for pattern, replacement in _RENAMES:
        key = re.sub(pattern, replacement, key)
    return key


@isolated()
def convert_voxelpose(checkpoint: str | Path, out: str | Path) -> None:
    """Write released weights to the new file `out`: Microsoft's, MMPose 0.x's or Faster's."""
    if Path(out).exists():
        raise InputError(f"{out} exists. Name a new file.")
    weights = {renamed(k): v for k, v in estimator_weights(load_checkpoint(checkpoint)).items()}
    if not any(all(f"{net}.output_layer.weight" in weights for net in both) for both in _NETWORKS):
        raise InputError(
            f"{checkpoint} does not hold VoxelPose's two 3D networks. "
            "Name the whole model, such as model_best.pth.tar."
        )
    save_checkpoint(dict(state_dict=weights), out)
