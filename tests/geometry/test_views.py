import cv2
import numpy as np
import pytest
import torch

from mmpose_sfda.adaptation.augment import RandomView, random_crop
from mmpose_sfda.geometry import affine, gaussians
from mmpose_sfda.geometry.views import Keypoints, View

FLIP = torch.tensor([1, 0, 2])
WILD = RandomView(rotation=180, shear=30, scale=(0.6, 1.3), shift=0.05, flip=0.5)


def dots(count=16, size=(72, 96)):
    """Crops of larger images, in which colour channel k has a dot at keypoint k."""
    in_crop = torch.rand(count, 3, 2) * 16 - 8 + torch.tensor(size) / 2
    matrix = affine.from_parts(
        torch.eye(2) * (0.5 + torch.rand(count, 1, 1)), -torch.rand(count, 2) * 50
    )
    xy = affine.transform(affine.invert(matrix), in_crop)
    view = View(255 * gaussians.render(in_crop, size, 2.0), matrix, FLIP.expand(count, 3))
    return view, Keypoints(xy, torch.rand(count, 3), torch.ones(count, 3, dtype=torch.bool))


def centroids(images):
    weights = images / images.sum(dim=(2, 3), keepdim=True)
    x = (weights.sum(2) * torch.arange(images.shape[3])).sum(-1)
    y = (weights.sum(3) * torch.arange(images.shape[2])).sum(-1)
    return torch.stack([x, y], dim=-1)


@pytest.mark.parametrize("seed", range(10))
def test_a_keypoint_returns_to_its_place(seed):
    torch.manual_seed(seed)
    crops, keypoints = dots()
    view = WILD(WILD(random_crop(crops, 0.6), (72, 96)), (64, 80))
    back = view.to_image(view.to_view(keypoints))
    assert 0 < affine.mirrors(view.matrix).sum() < 16
    torch.testing.assert_close(back.xy, keypoints.xy, atol=1e-3, rtol=0)
    assert torch.equal(back.score, keypoints.score)


@pytest.mark.parametrize("seed", range(10))
def test_keypoints_follow_the_pixels_and_a_mirror_swaps_sides(seed):
    torch.manual_seed(seed)
    crops, keypoints = dots()
    view = WILD(crops, (64, 80))
    seen = centroids(view.images)
    mirrored = torch.linalg.det(view.matrix) < 0
    seen[mirrored] = seen[mirrored][:, FLIP]
    torch.testing.assert_close(view.to_view(keypoints).xy, seen, atol=0.1, rtol=0)


def test_warp_agrees_with_opencv():
    image = cv2.GaussianBlur(np.random.default_rng(0).random((40, 30, 3), np.float32), (0, 0), 2)
    matrix = np.vstack([cv2.getRotationMatrix2D((12, 18), 25, 1.2), [0, 0, 1]]).astype(np.float32)
    ours = affine.warp(
        torch.tensor(image).permute(2, 0, 1)[None], torch.tensor(matrix)[None], (36, 28)
    )
    expected = cv2.warpAffine(image, matrix[:2], (36, 28))
    np.testing.assert_allclose(ours[0].permute(1, 2, 0), expected, atol=0.02)


def test_a_keypoint_outside_a_view_stays_invalid():
    view = View(torch.zeros(1, 3, 10, 20), torch.eye(3)[None], FLIP[None])
    xy = torch.tensor([[[19.0, 9.0], [5.0, 10.0], [-1.0, 5.0]]])
    keypoints = Keypoints(xy, torch.ones(1, 3), torch.ones(1, 3, dtype=torch.bool))
    for moved in (view.to_view(keypoints), view.to_image(keypoints), view.restrict(keypoints)):
        assert moved.valid.tolist() == [[True, False, False]]


def test_the_default_view_is_the_middle_of_the_crop():
    images = torch.rand(2, 3, 12, 10) * 255
    view = RandomView()(View(images, torch.eye(3).expand(2, 3, 3), FLIP.expand(2, 3)), (6, 8))
    torch.testing.assert_close(view.images, images[..., 2:10, 2:8], atol=1e-3, rtol=0)


def test_a_layout_without_sides_is_never_flipped():
    crops, _ = dots()
    crops = crops._replace(flip_indices=torch.arange(3).expand(16, 3))
    assert not affine.mirrors(RandomView(flip=1)(crops, (72, 96)).matrix).any()


def test_the_random_crop_stays_on_the_image():
    crops, _ = dots()
    cropped = random_crop(crops._replace(images=torch.ones_like(crops.images)), 0.6)
    assert cropped.images[..., 1:-1, 1:-1].min() > 0.999
    zoom = torch.linalg.det(cropped.matrix) / torch.linalg.det(crops.matrix)
    assert zoom.min() >= 1 and 1.3 < zoom.max() <= 1 / 0.6


def test_cut_outs_cover_valid_keypoints_only():
    crops, keypoints = dots()
    keypoints.valid[:, 1:] = False
    keypoints.valid[0] = False
    view = RandomView(cutouts=2)(crops, (72, 96), hide=keypoints)
    x, y = view.to_view(keypoints).xy[:, 0].round().long().T
    assert (view.images[torch.arange(16), :, y, x] == 128).all(1).tolist() == [False] + [True] * 15
    assert (view.images == 128).all(1).sum((1, 2)).max() <= 16 * 16


def test_colour_blur_and_noise_change_pixels_and_no_keypoint():
    crops, _ = dots()
    for draw in (RandomView(color=0.3), RandomView(blur=2), RandomView(noise=0.1)):
        view = draw(crops, (72, 96))
        assert (view.images - crops.images).abs().max() > 10
        torch.testing.assert_close(view.matrix, crops.matrix)
