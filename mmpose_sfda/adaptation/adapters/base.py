"""What the rest of the package may ask about a head's output."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor

from mmpose_sfda.geometry.views import Keypoints


class Adapter(ABC):
    """Goes between one (B, K, ...) tensor of outputs and keypoints in the input's pixels."""

    input_size: tuple[int, int]
    has_confidence = True  # if not, the scores of `decode` rank nothing
    score_offset = 0.0  # what MMPose adds to the confidence in its results
    has_visibility = False  # the head adds a second output, which nothing labels
    channels: list[int] | None = None  # those that the model reports, if not all

    def gather(self, raw: Any) -> Tensor:
        """What the estimator's head returned, as one tensor of the keypoints that it reports."""
        output = self.as_tensor(raw[0] if self.has_visibility else raw)
        return output if self.channels is None else output[:, self.channels]

    @abstractmethod
    def as_tensor(self, raw: Any) -> Tensor:
        """What the keypoint head's `forward` returned, as one tensor."""

    @abstractmethod
    def decode(self, output: Tensor) -> Keypoints:
        """The keypoints, with a confidence from about 0 to 1."""

    @abstractmethod
    def unflip(self, output: Tensor, flip_indices: list[int], test_cfg: dict[str, Any]) -> Tensor:
        """The output for a mirrored image, mirrored back as MMPose's flip test does it."""

    def average(self, first: Tensor, second: Tensor) -> Tensor:
        """The mean of two outputs, as MMPose's flip test takes it."""
        return (first + second) / 2

    @abstractmethod
    def error(self, output: Tensor, keypoints: Keypoints) -> Tensor:
        """(B, K) error against `keypoints`; 0 where they are not valid."""

    @abstractmethod
    def mixup_error(self, mixed: Tensor, first: Tensor, second: Tensor, ratio: float) -> Tensor:
        """(B, K) error of the output for a mixed image, given the outputs for its two parts."""
