"""The SimCC and regression adapters against MMPose's codecs and losses."""

import numpy as np
import pytest
import torch
from mmpose.codecs import RegressionLabel, SimCCLabel
from mmpose.models.losses import KLDiscretLoss

from mmpose_sfda.adaptation.adapters import RegressionAdapter, SimCCAdapter
from mmpose_sfda.geometry.views import Keypoints

SIZE = (48, 64)
RTMPOSE = dict(sigma=(4.9, 5.66), normalize=False), dict(beta=10.0, label_softmax=True)
each_simcc = pytest.mark.parametrize(
    ("codec", "loss"),
    [
        RTMPOSE,
        (dict(sigma=3.0, simcc_split_ratio=3.0), {}),
        (dict(smoothing_type="standard", label_smooth_weight=0.1), {}),
    ],
    ids=["rtmpose", "gaussian", "standard"],
)


def points():
    return np.random.default_rng(0).uniform(1, 46, (3, 5, 2)).astype(np.float32)


def labels(xy):
    return Keypoints(torch.tensor(xy), torch.ones(3, 5), torch.ones(3, 5, dtype=torch.bool))


@each_simcc
def test_simcc_encodes_decodes_and_scores_as_mmpose(codec, loss):
    codec, loss = SimCCLabel(SIZE, **codec), KLDiscretLoss(**loss)
    adapter, encoded = SimCCAdapter(codec, loss), codec.encode(points())
    theirs = [torch.tensor(encoded[f"keypoint_{axis}_labels"]) for axis in "xy"]
    torch.testing.assert_close(adapter.encode(torch.tensor(points())), torch.cat(theirs, -1))

    logits = [0.3 * torch.randn_like(each) for each in theirs]
    expected = codec.decode(*(each.numpy() for each in logits))[0]
    np.testing.assert_allclose(adapter.decode(adapter.gather(logits)).xy, expected, atol=1e-5)

    # MMPose takes the mean over each axis's bins, so give both axes as many.
    square = SimCCAdapter(SimCCLabel((48, 48), **RTMPOSE[0]), KLDiscretLoss(**RTMPOSE[1]))
    output = 0.3 * torch.randn(3, 5, 192)
    target = square.encode(torch.tensor(points())).chunk(2, -1)
    stock = KLDiscretLoss(**RTMPOSE[1])(output.chunk(2, -1), target, torch.ones(3, 5))
    torch.testing.assert_close(square.error(output, labels(points())).sum() / 96 / 5, stock)


def test_simcc_confidence_ignores_the_logits_level_and_falls_with_doubt():
    adapter = SimCCAdapter(SimCCLabel(SIZE, **RTMPOSE[0]), KLDiscretLoss(**RTMPOSE[1]))
    sure = adapter.encode(torch.tensor(points()))
    torch.testing.assert_close(adapter.decode(sure + 7).score, adapter.decode(sure).score)
    assert adapter.decode(sure).score.min() > 0.9 > 0.5 > adapter.decode(sure / 5).score.max()


def test_simcc_mixes_probabilities():
    adapter = SimCCAdapter(SimCCLabel((48, 48)), KLDiscretLoss())
    first, second = torch.randn(2, 3, 5, 2, 96)
    mixed = (0.3 * first.softmax(-1) + 0.7 * second.softmax(-1)).log()
    first, second, mixed = (each.flatten(2) for each in (first, second, mixed))
    assert adapter.mixup_error(mixed, first, second, 0.3).abs().max() < 1e-5
    assert adapter.mixup_error(0.3 * first + 0.7 * second, first, second, 0.3).min() > 0.01


@pytest.mark.parametrize("columns", [2, 4])
def test_regression_encodes_and_decodes_as_mmpose(columns):
    codec, adapter = RegressionLabel(SIZE), RegressionAdapter(SIZE)
    encoded = adapter.encode(torch.tensor(points()))
    np.testing.assert_allclose(encoded, codec.encode(points())["keypoint_labels"], atol=1e-6)
    output = torch.randn(3, 5, columns)
    xy, score = codec.decode(torch.cat([output[..., :2], output[..., 2:].sigmoid()], -1).numpy())
    np.testing.assert_allclose(adapter.decode(output).xy, xy, atol=1e-4)
    np.testing.assert_allclose(adapter.decode(output).score, score, atol=1e-6)


def test_regression_mixes_losses_and_its_sigmas_follow_the_error():
    adapter, zero = RegressionAdapter(SIZE), torch.zeros(1, 1, 2)
    assert float(adapter.mixup_error(zero + 0.5, zero + 1, zero + 0.4, 0.25)) == pytest.approx(0.2)
    exact = torch.cat([adapter.encode(torch.tensor(points())), torch.zeros(3, 5, 2)], dim=-1)
    adapter.error(exact.requires_grad_(), labels(points())).sum().backward()
    assert (exact.grad[..., 2:] > 0).all()
