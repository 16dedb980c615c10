"""Losses that pull the features of two domains together, for any backbone."""

from mmpose_sfda.models.adversarial.base import Domain, DomainLoss
from mmpose_sfda.models.adversarial.discrepancies import (
    DANLoss,
    DDCLoss,
    DeepCORALLoss,
    JANLoss,
    MMDLoss,
    RSDLoss,
)
from mmpose_sfda.models.adversarial.discriminator import DropoutDomainDiscriminator
from mmpose_sfda.models.adversarial.topdown import DomainAdaptiveTopdown

__all__ = [
    "DANLoss",
    "DDCLoss",
    "DeepCORALLoss",
    "Domain",
    "DomainAdaptiveTopdown",
    "DomainLoss",
    "DropoutDomainDiscriminator",
    "JANLoss",
    "MMDLoss",
    "RSDLoss",
]
