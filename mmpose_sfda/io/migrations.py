"""Upgrades the model configs of earlier releases, so that their runs still open and resume."""

from typing import Any

_VOXELS = {"layout", "proposal_net", "pose_net", "root", "sigma", "loss_weights", "precision"}
_IMAGES = {"backbone", "neck", "head", "preprocessor", "pose2d_checkpoint", "domain_loss"}
_SPLIT = ("VoxelPoseDA", "VoxelPose")  # a config may inherit the second name from one of ours
_OUR_MODELS = (*_SPLIT, "TeacherStudent", "SourceTrainer")


def _type_of(config: Any) -> str:
    """The type that a config names, without any scope."""
    return str(config.get("type")).rpartition(".")[2] if isinstance(config, dict) else ""


def _without(config: dict[str, Any], keys: set[str]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in keys}


def _split_voxelpose(model: dict[str, Any]) -> dict[str, Any]:
    """Release 0.3.0 had one class for three models, each of which ignored the others' options."""
    model = _without(model, {key for key in ("ray_net", "detector") if model.get(key) is None})
    if any(model.get(key) for key in ("backbone", "head", "domain_loss")):
        return model | dict(type="VoxelPoseDA")
    if "ray_net" in model:
        return _without(model, _IMAGES | (_VOXELS - {"layout"})) | dict(type="RayPose")
    return _without(model, _IMAGES) | dict(type="VoxelPose")


def _rig_as_refiner(loss: dict[str, Any]) -> dict[str, Any]:
    """In release 0.3.0, the rig was two arguments of `ConsensusLoss`."""
    upgraded = _without(loss, {"rig", "rig_floor"})
    refiners = [*loss.get("refiners", ())]
    refiners += [dict(type="RigRefiner", clips=loss["rig"])] if loss.get("rig") else []
    floor = dict(floor=loss["rig_floor"]) if "rig_floor" in loss else {}
    refiners = [each | floor if _type_of(each) == "RigRefiner" else each for each in refiners]
    return upgraded | (dict(refiners=refiners) if refiners else {})


def _leave_mmcls(backbone: dict[str, Any]) -> dict[str, Any]:
    """mmcls became mmpretrain, and no release of it runs with mmcv 2.1. The weights are alike."""
    renamed = backbone | dict(type=f"mmpretrain.{_type_of(backbone)}")
    if backbone.get("output_cls_token") is False:
        return _without(renamed, {"output_cls_token"}) | dict(out_type="featmap")
    return renamed


def upgrade_model(config: Any) -> Any:
    """A copy of a model's config in today's names. One that is up to date comes back equal.

    Example:
        >>> upgrade_model(dict(type="VoxelPoseDA", ray_net=dict(size=1700)))
        {'type': 'RayPose', 'ray_net': {'size': 1700}}
    """
    if not isinstance(config, dict):
        return config
    config = {key: upgrade_model(value) for key, value in config.items()}
    if _type_of(config) in _SPLIT:
        config = _split_voxelpose(config)
    if _type_of(config) == "ConsensusLoss":
        config = _rig_as_refiner(config)
    if str(config.get("type")).startswith("mmcls."):
        config = _leave_mmcls(config)
    return config


def upgrade_our_model(config: Any) -> Any:
    """As `upgrade_model`, but the config of anyone else's model is left alone."""
    return upgrade_model(config) if _type_of(config) in _OUR_MODELS else config
