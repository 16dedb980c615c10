"""The pretrained ResNet that a first model starts from: one of timm's, or a user's file."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.files import check_readable
from mmpose_sfda.io.weights import estimator_weights

_WEIGHTS = ".tv_in1k"  # torchvision's, from which a short run learns faster than from timm's own
_NAME = re.compile(r"(?:timm/)?(resnet(?:18|34|50|101|152))(\.\w+_in1k)?")
# By the convolutions in a block, and the blocks in the third stage.
_DEPTHS = {(2, 2): 18, (2, 6): 34, (3, 6): 50, (3, 23): 101, (3, 36): 152}


class Backbone(NamedTuple):
    """A ResNet, as MMPose builds it."""

    config: dict[str, Any]
    channels: list[int]  # of its four stages
    weights: dict[str, Tensor]
    path: Path

    def first(self, stages: int) -> dict[str, Any]:
        """The config of its first `stages`, each of which gives its features."""
        each = dict(strides=(1, 2, 2, 2), dilations=(1, 1, 1, 1), out_indices=(0, 1, 2, 3))
        return dict(self.config, num_stages=stages, **{k: v[:stages] for k, v in each.items()})


def _download(model: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    place = f"timm/{model}", "model.safetensors"
    if isinstance(cached := try_to_load_from_cache(*place), str):  # so a rerun needs no network
        return Path(cached)
    try:
        return Path(hf_hub_download(*place))
    except Exception as error:  # the hub's client has errors of its own, and its transport's
        raise InputError(
            f"The backbone {model} could not be downloaded ({type(error).__name__}). Save "
            f"https://huggingface.co/timm/{model}/resolve/main/model.safetensors anywhere, and "
            "name that file with --backbone."
        ) from error


def _file(name: str | Path) -> Path:
    if not (path := Path(name).expanduser()).exists():
        if named := _NAME.fullmatch(str(name)):
            return _download(named[1] + (named[2] or _WEIGHTS))
        raise InputError(
            f"--backbone {name} is no file, and none of timm's resnet18, resnet34, resnet50, "
            "resnet101 and resnet152. Name one of those."
        )
    return path / "model.safetensors" if path.is_dir() else path


def read_backbone(name: str | Path) -> Backbone:
    """A ResNet by its name in timm, or from a file of timm, torchvision or MMPose.

    Example:
        >>> read_backbone("resnet50").channels
        [256, 512, 1024, 2048]
    """
    from safetensors.torch import load_file

    check_readable(path := _file(name))
    with parsing(path, "the weights of a ResNet", "Name such a file."):
        safe = path.suffix.lower() == ".safetensors"
        stored = load_file(path) if safe else estimator_weights(load_checkpoint(path))
        prefix = "backbone." if "backbone.conv1.weight" in stored else ""
        weights = {
            key.removeprefix(prefix): value
            for key, value in stored.items()
            if key.startswith(tuple(prefix + part for part in ("conv1.", "bn1.", "layer")))
        }
        stem, last = len(weights["conv1.weight"]), 2 + ("layer1.0.conv3.weight" in weights)
        blocks = len({key.split(".")[1] for key in weights if key.startswith("layer3.")})
        config = dict(
            type="ResNet",
            depth=_DEPTHS[last, blocks],
            stem_channels=stem,
            base_channels=len(weights["layer1.0.conv1.weight"]),
        )
        channels = [len(weights[f"layer{n}.0.conv{last}.weight"]) for n in (1, 2, 3, 4)]
    return Backbone(config, channels, weights, path)
