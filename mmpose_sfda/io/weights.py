"""Weights in and out of checkpoint files."""

import io
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import atomic

# Released files hold these, and OpenMMLab's own loaders pass over them: constants that the config
# sets, and the second copy of each weight that the older EMA hook kept.
_LEFTOVERS = ("data_preprocessor.", "ema_")


def estimator_weights(checkpoint: dict[str, Any]) -> dict[str, Tensor]:
    """The weights of one plain estimator: the teacher's, if the checkpoint has a teacher."""
    weights = checkpoint.get("state_dict", checkpoint)
    for prefix in ("module.", "teacher."):
        if any(str(key).startswith(prefix) for key in weights):
            weights = {
                k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)
            }
    return weights


def without_domain_loss(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The weights that prediction needs: all but the discriminators'."""
    return {key: value for key, value in weights.items() if not key.startswith("domain_loss.")}


def load_strictly(network: nn.Module, weights: dict[str, Tensor], origin: str | Path) -> None:
    """Load every weight of `network`, or say how the file `origin` differs from it."""
    try:
        missing, unexpected = network.load_state_dict(weights, strict=False)
        faults = [f"{key} is missing" for key in missing if "num_batches_tracked" not in key]
        unexpected = [key for key in unexpected if not key.startswith(_LEFTOVERS)]
        faults += [f"{key} is not in the model" for key in unexpected]
    except RuntimeError as error:
        faults = [line.strip().rstrip(".") for line in str(error).splitlines()[1:]]
    if faults:
        raise InputError(
            f"{origin} does not fit the config's model in {len(faults)} place(s): "
            f"{'; '.join(faults[:3])}. Use the config that the checkpoint was trained with."
        )
    if not is_finite(network):
        raise InputError(f"{origin} holds weights that are not finite. Use an earlier checkpoint.")


def _twins_by_name(metainfo: dict[str, Any]) -> dict[str, str]:
    """Each keypoint's name, with that of the keypoint that it swaps with in a mirror."""
    names = dict(enumerate((metainfo.get("keypoint_id2name") or {}).values()))
    pairs = zip(names.values(), metainfo["flip_indices"])
    return {name: names[twin] for name, twin in pairs if twin in names}


def check_sides(checkpoint: dict[str, Any], metainfo: dict[str, Any], origin: str | Path) -> None:
    """Stop if the checkpoint was trained on other flip pairs than `metainfo` has."""
    trained_on = checkpoint.get("meta", {}).get("dataset_meta") or {}
    ours, theirs = metainfo["flip_indices"], trained_on.get("flip_indices")
    if theirs is None:
        return
    if len(ours) == len(theirs):
        differs = list(ours) != list(theirs)
    else:  # the model reports some of the keypoints that it was trained on
        twins = _twins_by_name(trained_on)
        differs = any(twins.get(a, b) != b for a, b in _twins_by_name(metainfo).items())
    if differs:
        raise InputError(
            f"{origin} was trained on keypoints ({trained_on.get('dataset_name')}) whose left "
            f"and right pair up differently from {metainfo['dataset_name']}'s. "
            "Give the data set the model's `metainfo`."
        )


def last_checkpoint(run_folder: Path) -> Path | None:
    """The newest checkpoint in a run's folder, even if the folder has moved."""
    pointer = run_folder / "last_checkpoint"
    if not pointer.is_file():
        return None
    return run_folder / Path(pointer.read_text(encoding="utf-8").strip()).name


def is_final(checkpoint: dict[str, Any]) -> bool:
    """Whether the run that wrote `checkpoint` had no step left."""
    steps = checkpoint.get("message_hub", {}).get("runtime_info", {}).get("max_iters", 0)
    return checkpoint.get("meta", {}).get("iter", 0) >= steps


def is_finite(network: nn.Module) -> bool:
    """Whether every weight and buffer is a number."""
    floats = (v for v in network.state_dict().values() if v.is_floating_point() and v.numel())
    return all(bool(value.abs().max().isfinite()) for value in floats)


def save_checkpoint(checkpoint: dict[str, Any], path: str | Path) -> None:
    """Write a checkpoint atomically."""
    torch.save(checkpoint, contents := io.BytesIO())  # torch's own writer hides a full disk
    with atomic(path) as scratch:
        scratch.write_bytes(contents.getbuffer())
