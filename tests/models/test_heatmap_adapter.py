from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmpose.codecs import SPR, MegviiHeatmap, MSRAHeatmap, UDPHeatmap
from torch import nn

from mmpose_sfda.adaptation.adapters import HeatmapAdapter, MegviiAdapter, adapter_for
from mmpose_sfda.errors import InputError

SIZES = dict(input_size=(96, 128), heatmap_size=(24, 32))
CODECS = {
    "msra": MSRAHeatmap(sigma=2, **SIZES),
    "dark": MSRAHeatmap(sigma=2, unbiased=True, **SIZES),
    "udp": UDPHeatmap(sigma=2, **SIZES),
    "udp, wide": UDPHeatmap(sigma=3, blur_kernel_size=17, **SIZES),
}
each_codec = pytest.mark.parametrize("codec", CODECS.values(), ids=CODECS)


def keypoints(seed=0):
    return np.random.default_rng(seed).uniform(0, (92, 124), (6, 20, 2)).astype(np.float32)


def stock_heatmaps(codec, xy):
    return np.stack([codec.encode(each[None])["heatmaps"] for each in xy])


@each_codec
def test_encode_agrees_with_the_codec(codec):
    xy = keypoints()
    ours = HeatmapAdapter(codec).encode(torch.tensor(xy))
    # DARK's encoder alone does not cut the Gaussian off at 3 sigma.
    tolerance = 0.006 if codec is CODECS["dark"] else 1e-5
    np.testing.assert_allclose(ours, stock_heatmaps(codec, xy), atol=tolerance)


@each_codec
def test_decode_agrees_with_the_codec(codec):
    rng = np.random.default_rng(1)
    heatmaps = 0.7 * stock_heatmaps(codec, keypoints()) + 0.2 * stock_heatmaps(codec, keypoints(2))
    heatmaps += rng.uniform(0, 0.02, heatmaps.shape).astype(np.float32)
    xy, score = map(np.concatenate, zip(*map(codec.decode, heatmaps)))
    if isinstance(codec, UDPHeatmap):  # its decoder stretches the input's size - 1 to its size
        xy *= np.array([95 / 96, 127 / 128])
    ours = HeatmapAdapter(codec).decode(torch.tensor(heatmaps))
    np.testing.assert_allclose(ours.score, score)
    peaks = heatmaps.reshape(6, 20, -1).argmax(-1)
    # On the edge MMPose can step cells away from the peak; we step two at most.
    near = np.abs(xy / codec.scale_factor - np.stack([peaks % 24, peaks // 24], -1)).max(-1) < 2
    assert near.mean() > 0.9
    np.testing.assert_allclose(ours.xy.numpy()[near], xy[near], atol=0.01)


@pytest.mark.parametrize("kernel", [5, 7, 11])
def test_megvii_encodes_and_decodes_as_the_codec(kernel):
    codec = MegviiHeatmap(kernel_size=kernel, **SIZES)
    adapter, rng = MegviiAdapter(codec), np.random.default_rng(kernel)
    xy = rng.uniform(24, 70, (6, 20, 2)).astype(np.float32)  # the codec reflects at the edges
    stock = np.stack([codec.encode(each[None], np.ones((1, 20)))["heatmaps"] for each in xy])
    np.testing.assert_allclose(255 * adapter.encode(torch.tensor(xy)), stock, atol=1e-3)

    anywhere = 200 * stock_heatmaps(CODECS["udp"], keypoints())
    heatmaps = (anywhere + rng.uniform(0, 20, stock.shape)).astype(np.float32)
    xy, score = map(np.concatenate, zip(*map(codec.decode, heatmaps)))
    ours = adapter.decode(adapter.gather([None, torch.tensor(heatmaps)]))
    np.testing.assert_allclose(ours.xy, xy, atol=1e-4)
    np.testing.assert_allclose(ours.score + adapter.score_offset, score, atol=1e-5)


@each_codec
def test_an_empty_heatmap_gives_no_keypoint(codec):
    found = HeatmapAdapter(codec).decode(torch.zeros(1, 2, 32, 24))
    assert found.xy.isfinite().all() and not found.valid.any()


@pytest.mark.parametrize(
    ("codec", "name"),
    [
        (SPR((96, 128), (24, 32), sigma=2), "SPR"),
        (UDPHeatmap(heatmap_type="combined", **SIZES), "combined"),
    ],
)
def test_other_codecs_are_refused_by_name(codec, name):
    head = nn.Identity()
    head.decoder = codec
    with pytest.raises(InputError, match=name):
        adapter_for(SimpleNamespace(head=head, test_cfg={}))
