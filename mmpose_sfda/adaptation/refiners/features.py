"""Patch features of crops, from a pretrained vision transformer that stays frozen."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mmpose_sfda.adaptation.voting import antialiased
from mmpose_sfda.adaptation.wrapper import EstimatorWrapper
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry import affine
from mmpose_sfda.geometry.views import View


class Features:
    """One of timm's vision transformers, by its `name`.

    Args:
        weights: A `model.safetensors`, or its folder. Default: those on Hugging Face.
        patches: About how many patches a crop is cut into.
    """

    def __init__(self, name: str, weights: Path | None, patches: int) -> None:
        import timm  # it takes a second, and only this needs it

        overlay = dict(file=str(weights)) if weights else None
        try:
            self.network: Any = timm.create_model(
                name, True, pretrained_cfg_overlay=overlay, dynamic_img_size=True
            )
        except Exception as error:  # the hub's client and the reader each have errors of their own
            if weights:
                raise InputError(
                    f"{weights} does not hold the weights of timm's {name}."
                ) from error
            raise ConnectionError(f"the weights of {name} could not be downloaded") from error
        self.network.eval()
        self.patches, self.patch = patches, self.network.patch_embed.patch_size[0]

    def size_for(self, input_size: tuple[int, int]) -> tuple[int, int]:
        """The width and height, in whole patches, at which it sees a model's input."""
        zoom = math.sqrt(self.patches / math.prod(input_size))
        width, height = (self.patch * max(1, round(side * zoom)) for side in input_size)
        return width, height

    def framing(self, crops: View, input_size: tuple[int, int]) -> Tensor:
        """(B, 3, 3) from the crops to that size, showing what the model's input shows."""
        size = self.size_for(input_size)
        zoom = crops.matrix.new_tensor([new / old for new, old in zip(size, input_size)])
        linear = zoom.diag().expand(len(crops.matrix), 2, 2)
        return affine.centred(linear, torch.zeros_like(linear[:, 0]), crops.size, size)

    @torch.no_grad()
    def __call__(self, model: EstimatorWrapper, crops: View) -> tuple[Tensor, Tensor]:
        """(B, M, C, H, W) features, and the (B, 3, 3) matrices from the images to its pixels.

        M is 2 if `model` allows mirroring: the crop, and then its mirror image.
        """
        input_size = model.adapter.input_size
        matrix, size = self.framing(crops, input_size), self.size_for(input_size)
        view = antialiased(crops).warped(matrix, size, cubic=True)
        settings = self.network.pretrained_cfg
        mean, std = (matrix.new_tensor(settings[key])[:, None, None] for key in ("mean", "std"))
        images = (view.images.flip(1) / 255 - mean) / std
        self.network.to(images.device)
        with model.precision.on(images.device):
            sides = [
                self.network.forward_intermediates(each, 1, norm=True, intermediates_only=True)[0]
                for each in (images, images.flip(-1))[: 1 + model.mirror]
            ]
        return torch.stack(sides, dim=1).half(), view.matrix
