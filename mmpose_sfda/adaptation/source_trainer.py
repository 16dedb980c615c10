"""The source stage: supervised training on the tuned path."""

from typing import Any

from mmpose.models import TopdownPoseEstimator
from mmpose.registry import MODELS
from torch import Tensor
from torch.nn import functional as F

from mmpose_sfda.adaptation.estimators import build_estimator
from mmpose_sfda.adaptation.losses.base import regression_loss
from mmpose_sfda.adaptation.wrapper import EstimatorWrapper
from mmpose_sfda.io.weights import estimator_weights, load_strictly


@MODELS.register_module()
class SourceTrainer(EstimatorWrapper):
    """Trains an estimator on a `CropDataset`. Its checkpoints have the plain estimator's keys.

    Args:
        estimator: The config of a `TopdownPoseEstimator`.
        view: The fields of a `RandomView`. With none, the loss is Eq. 1 of MAPS.
        min_crop_area: Under 1, a random crop comes before the view.
        precision: See `Precision`.
    """

    def __init__(
        self,
        estimator: dict[str, Any],
        view: dict[str, Any] | None = None,
        min_crop_area: float = 1.0,
        precision: str = "auto",
    ) -> None:
        network = build_estimator(estimator)
        super().__init__(network, precision, view, min_crop_area)
        self.estimator = network

    @property
    def reported(self) -> TopdownPoseEstimator:
        return self.estimator

    def loss(self, **batch: Any) -> dict[str, Tensor]:
        """Eq. 2 of MAPS."""
        view, keypoints = self.augment(batch["view"], batch["keypoints"])
        output = self.run(self.estimator, view.images)
        return dict(loss_source=regression_loss(self.adapter, output, keypoints).mean())

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        return self.estimator.state_dict(*args, **kwargs)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *_: Any) -> None:
        load_strictly(self.estimator, estimator_weights(state_dict), "The checkpoint")
        state_dict.clear()
        state_dict.update(self.estimator.state_dict(prefix=f"{prefix}estimator."))


@MODELS.register_module()
class FirstModelTrainer(SourceTrainer):
    """Trains a heatmap model on a `LabelledFrameDataset`. An absent keypoint's heatmap is flat.

    Squared error alone spends a short run on the background. The divergence between the softmaxes
    of the two heatmaps has the same minimum, and pulls on the peak from the first step.

    Args:
        view: The fields of a `RandomView`, of which only the changes of look are used.
        sharpness: Multiplies the heatmaps before their softmax.
        squared_weight: Of the squared error, which keeps a peak's height a confidence.
    """

    def __init__(
        self,
        estimator: dict[str, Any],
        view: dict[str, Any] | None = None,
        precision: str = "auto",
        sharpness: float = 10.0,
        squared_weight: float = 0.1,
    ) -> None:
        super().__init__(estimator, view, precision=precision)
        self.sharpness, self.squared_weight = sharpness, squared_weight

    def loss(self, **batch: Any) -> dict[str, Tensor]:
        """Both terms, over the keypoints that are known to be present or absent."""
        xy, present, known = batch["keypoints"]
        images = self.view(batch["view"], self.adapter.input_size).images
        output = self.run(self.estimator, images).flatten(2)
        target = self.adapter.encode(xy).flatten(2) * present[..., None]  # type: ignore[attr-defined]
        found, wanted = ((self.sharpness * each).log_softmax(-1) for each in (output, target))
        terms = dict(
            loss_peak=F.kl_div(found, wanted, reduction="none", log_target=True),
            loss_squared=self.squared_weight * (output - target).square(),
        )
        return {name: (term.sum(-1) * known).mean() for name, term in terms.items()}
