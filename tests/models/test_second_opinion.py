"""The refiner with a stand-in for DINOv2, whose features show where coloured spots are."""

from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.nn import functional as F

from mmpose_sfda.adaptation.labelling import Labels
from mmpose_sfda.adaptation.pool import Pool
from mmpose_sfda.adaptation.refiners import second_opinion
from mmpose_sfda.adaptation.refiners.feature_head import _jittered
from mmpose_sfda.adaptation.refiners.second_opinion import SecondOpinion, combined, scenes
from mmpose_sfda.apis import adapt
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.engine.precision import Precision
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry import gaussians
from mmpose_sfda.geometry.views import Keypoints, View
from mmpose_sfda.io.weights import last_checkpoint


class Spots(list):
    """Crops of three spots, one in each colour. The images are twice as large, and shifted."""

    metainfo = dict(flip_indices=[0, 1, 2])

    def __init__(self, count):
        inside = 6 + 20 * torch.rand(count, 3, 2)
        self.truth = 2 * inside + 100
        matrix = torch.tensor([[0.5, 0, -50], [0, 0.5, -50], [0, 0, 1]])
        images = 255 * gaussians.render(inside, (32, 32), 3.0)
        super().__init__(dict(view=View(each, matrix, torch.arange(3))) for each in images)


class Colours:
    patch = 4

    def __call__(self, model, crops):
        sides = [
            F.avg_pool2d(x / 64, 4).repeat(1, 6, 1, 1)
            for x in (crops.images, crops.images.flip(-1))
        ]
        return torch.stack(sides, dim=1), crops.matrix


def stand_in_model():
    preprocessor = type("Same", (), dict(device="cpu", __call__=lambda _, given: given))()
    return SimpleNamespace(data_preprocessor=preprocessor, precision=Precision("fp32"))


def test_true_labels_teach_a_keypoint_that_the_model_is_never_right_about():
    spots, labelled = Spots(128), Spots(20)
    for crop, xy in zip(labelled, labelled.truth):
        crop["keypoints"] = Keypoints(xy, torch.ones(3), torch.ones(3, dtype=torch.bool))
    guesses = Keypoints(
        112 + 40 * torch.rand(128, 3, 2), torch.rand(128, 3) / 50, torch.ones(128, 3) > 0
    )
    refiner = SecondOpinion(steps=100, share=0.02, facing=False)
    refiner._features = Colours()
    pool = Pool(stand_in_model(), None, spots, np.arange(128), labelled=labelled)
    errors = (refiner(Labels(guesses), pool).keypoints.xy - spots.truth).norm(dim=-1)
    assert errors.median() < 4 and (guesses.xy - spots.truth).norm(dim=-1).median() > 15


def test_it_mends_labels_whose_votes_prefer_a_wrong_place(monkeypatch):
    monkeypatch.setattr(second_opinion, "_MOST_AT_ONCE", 100)  # so that it works in two parts
    spots = Spots(160)
    model = stand_in_model()
    fooled = torch.arange(160)[:, None].expand(-1, 3) % 3 == 0
    decoy = (spots.truth - 112 + 20) % 40 + 112
    weights = torch.stack([torch.where(fooled, 0.25, 0.9), 0.35 * fooled], dim=1)
    votes = torch.cat([torch.stack([spots.truth, decoy], dim=1), weights[..., None]], dim=3)
    wrong = Keypoints(decoy.where(fooled[..., None], spots.truth), weights.amax(1), fooled | True)
    refiner = SecondOpinion(steps=80, share=0.6)
    refiner._features = Colours()
    found = refiner(Labels(wrong, votes=votes), Pool(model, None, spots, np.arange(160))).keypoints
    errors = (found.xy - spots.truth).norm(dim=-1)
    assert (errors[fooled] < 3).float().mean() > 0.9 and errors[~fooled].median() < 0.7


@pytest.mark.parametrize("mirrored", [False, True])
def test_labels_move_with_the_jittered_features(mirrored):
    cells = torch.tensor([20.0, 12]) + 4 * torch.rand(50, 1, 2)
    features = gaussians.render((cells - 0.5) / 2, (20, 16), 1.2)
    moved, places = _jittered(features.flip(-1) if mirrored else features, cells, mirrored)
    mass = (moved.flip(-1) if mirrored else moved)[:, 0]
    centres = [
        (mass.sum(d) * torch.arange(n)).sum(1) / mass.sum((1, 2)) for d, n in ((1, 20), (2, 16))
    ]
    assert (2 * torch.stack(centres, dim=1) + 0.5 - places[:, 0]).abs().max() < 0.25
    assert (places - cells).norm(dim=-1).mean() > 1


def test_short_clips_stay_whole_and_one_long_clip_is_cut():
    clips = np.repeat(np.arange(100), np.random.default_rng(0).integers(1, 20, 100))
    assert all(len(set(scenes(clips)[clips == clip])) == 1 for clip in range(100))
    assert scenes(np.zeros(240, int)).tolist() == np.repeat(np.arange(24), 10).tolist()


def test_two_sides_do_not_settle_on_one_limb():
    votes = torch.tensor([[0.9, 0.0], [0.5, 0.4]]).view(1, 2, 1, 2)
    assert combined(votes, votes, torch.tensor([1, 0])).flatten(2).argmax(2).tolist() == [[0, 1]]
    assert combined(votes, votes, torch.tensor([0, 1])).flatten(2).argmax(2).tolist() == [[0, 0]]


@pytest.fixture
def run(tiny, plain_model, tmp_path, monkeypatch, accepting):
    monkeypatch.setattr(second_opinion, "_FEWEST_CROPS", 8)

    def run(refiner=(), **options):
        changes = {f"model.losses.consensus.refiners.0.{k}": v for k, v in dict(refiner).items()}
        given = *plain_model, tiny.root / "target/val.json", tmp_path / "out"
        return adapt(*given, cfg_options=changes, **options)

    return run


def test_the_recipe_takes_weights_from_a_folder(run, plain_model, tmp_path):
    save_file(timm.create_model("test_vit").state_dict(), tmp_path / "model.safetensors")
    summary = run(dict(backbone="test_vit", weights=str(tmp_path), patches=16, steps=2), iters=3)
    assert summary["adapted"] and summary["notes"] == []
    last = load_checkpoint(last_checkpoint(tmp_path / "out"))["state_dict"]
    source = load_checkpoint(plain_model[1])["state_dict"]
    first, final = (
        (last[f"teacher.{key}"] - source[key]).norm()
        / (last[f"student.{key}"] - source[key]).norm()
        for key in ("backbone.conv1.weight", "head.final_layer.weight")
    )
    assert final / first == pytest.approx(0.2, abs=0.03)  # how far each follows the student


def test_without_the_weights_it_runs_and_says_what_it_lacks(run, monkeypatch, tmp_path):
    def offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr(timm, "create_model", offline)
    summary = run(iters=1)
    assert summary["adapted"] and "could not be downloaded" in summary["notes"][0]
    assert "could not be downloaded" in (tmp_path / "out/report.html").read_text()


def test_weights_that_are_not_there_are_refused(run, tmp_path):
    with pytest.raises(InputError, match=r"model\.safetensors is no"):
        run(dict(weights=str(tmp_path)), iters=1)
