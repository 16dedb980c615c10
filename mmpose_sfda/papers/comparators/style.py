"""Style transfer by adaptive instance normalisation (AdaIN; Huang and Belongie, 2017)."""

import torch
from torch import Tensor, nn

from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.weights import load_strictly

# VGG-19 up to relu4_1, and its mirror image. A 0 stands for a change of resolution.
_ENCODER = (64, 64, 0, 128, 128, 0, 256, 256, 256, 256, 0, 512)
_DECODER = (256, 0, 256, 256, 256, 128, 0, 128, 64, 0, 64, 3)
_MEAN, _STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)  # ImageNet's, in RGB


def adain(content: Tensor, style: Tensor, strength: Tensor | float) -> Tensor:
    """Move each (B, C, H, W) channel's mean and spread towards those of `style`."""
    (own_variance, own_mean), (variance, mean) = (
        torch.var_mean(each, dim=(2, 3), keepdim=True) for each in (content, style)
    )
    styled = (content - own_mean) * ((variance + 1e-5) / (own_variance + 1e-5)).sqrt() + mean
    return content + strength * (styled - content)


def _convolutions(width: int, plan: tuple[int, ...], resize: nn.Module) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for new in plan:
        block = [nn.ReflectionPad2d(1), nn.Conv2d(width, new, 3), nn.ReLU()] if new else [resize]
        layers, width = layers + block, new or width
    return layers


class StyleNetwork(nn.Module):
    """AdaIN between a VGG encoder and a decoder, from the two weight files of UDAPE's authors."""

    def __init__(self, encoder: str, decoder: str) -> None:
        super().__init__()
        down, up = nn.MaxPool2d(2, ceil_mode=True), nn.Upsample(scale_factor=2)
        self.encoder = nn.Sequential(nn.Conv2d(3, 3, 1), *_convolutions(3, _ENCODER, down))
        self.decoder = nn.Sequential(*_convolutions(512, _DECODER, up)[:-1])
        for network, path in ((self.encoder, encoder), (self.decoder, decoder)):
            weights, needed = load_checkpoint(path), network.state_dict()  # VGG goes on deeper
            load_strictly(network, {k: v for k, v in weights.items() if k in needed}, path)

    @classmethod
    def of(cls, encoder: str | None, decoder: str | None) -> StyleNetwork | None:
        """The network, or None if neither file is named."""
        if bool(encoder) != bool(decoder):
            raise InputError("Style transfer needs both `encoder` and `decoder`, or neither.")
        return cls(encoder, decoder) if encoder and decoder else None

    def forward(self, content: Tensor, style: Tensor, strength: float) -> Tensor:
        """For (B, 3, H, W) BGR images from 0 to 255."""
        mean, std = (content.new_tensor(each)[:, None, None] for each in (_MEAN, _STD))
        own, other = (self.encoder((each.flip(1) - mean) / std) for each in (content, style))
        styled = self.decoder(adain(own, other, strength)) * std + mean
        return styled.flip(1)[..., : content.shape[2], : content.shape[3]]
