"""A user's own recipe, loss and refiner under `adapt`: the examples of docs/extending.md."""

import json

import pytest
import torch

from mmpose_sfda.apis import adapt
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry import affine
from mmpose_sfda.geometry.views import View
from mmpose_sfda.io.weights import last_checkpoint
from mmpose_sfda_cli.main import main
from tests.tiny import ROOT

pytestmark = pytest.mark.usefixtures("accepting")


@pytest.fixture
def given(tiny, plain_model):
    return *plain_model, tiny.root / "target/val.json"


def test_each_example_is_short():
    assert max(len(path.read_text().splitlines()) for path in ROOT.glob("examples/*.py")) < 60


def test_a_loss_with_a_parameter_trains_is_saved_and_stays_out_of_the_export(given, tmp_path):
    adapt(*given, tmp_path, recipe=ROOT / "examples/symmetry_recipe.py", iters=2)
    weights = load_checkpoint(last_checkpoint(tmp_path))["state_dict"]
    assert weights["losses.symmetry.log_slack"] != 0
    assert "loss_consensus" in (tmp_path / "console.log").read_text()
    assert "symmetry" not in (tmp_path / "config.py").read_text()


def test_a_refiner_from_the_command_line(given, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)  # so that the path is put back afterwards

    def learnt(margin):
        out = tmp_path / str(margin)
        recipe = tmp_path / "recipe.py"
        recipe.write_text(
            "model = dict(losses=dict(consensus=dict(refiners=[dict(type='InsideBox')])))"
        )
        options = [
            "--recipe",
            recipe,
            "--cfg-options",
            f"model.losses.consensus.refiners.0.margin={margin}",
        ]
        options += ["--plugin", ROOT / "examples/box_refiner.py", "--iters", 1, "--out", out]
        main(["adapt", *map(str, [*given, *options])])
        return sum(json.loads((out / "summary.json").read_text())["rounds"][0]["taught"])

    assert learnt(-0.5) == 0 < learnt(1)


def test_a_changed_recipe_cannot_resume_and_a_wrong_one_is_named(given, tmp_path):
    rate = "optim_wrapper.optimizer.lr"
    adapt(*given, tmp_path / "a", iters=1, cfg_options={rate: 1e-5})
    assert "'lr': 1e-05" in (tmp_path / "a/run_config.py").read_text()
    with pytest.raises(InputError, match="recipe, length or seed changed"):
        adapt(*given, tmp_path / "a", iters=1, cfg_options={rate: 1e-4}, resume=True)
    with pytest.raises(InputError, match="no recipe map"):
        adapt(*given, tmp_path / "b", recipe="map")


def test_a_finished_run_gets_what_a_resume_adds(given, tmp_path):
    first = adapt(*given, tmp_path, iters=1)
    model = (tmp_path / "adapted.pth").stat().st_mtime_ns
    second = adapt(*given, tmp_path, iters=1, resume=True, val=given[2])
    assert first["val"] is None and second["val"]["before"]["pck"] > 0
    assert adapt(*given, tmp_path, iters=1, resume=True, csv=True)["val"] == second["val"]
    assert (tmp_path / "adapted.pth").stat().st_mtime_ns == model


@pytest.mark.parametrize("option", ["model.losses.consensus.voting.mirror", "model.mirror"])
def test_no_view_is_mirrored_if_the_sides_look_different(given, tmp_path, monkeypatch, option):
    mirrored, stock = [], View.warped

    def warped(self, matrix, *arguments):
        mirrored.append(affine.mirrors(matrix))
        return stock(self, matrix, *arguments)

    monkeypatch.setattr(View, "warped", warped)
    adapt(*given, tmp_path, iters=2, cfg_options={option: False})
    assert not torch.cat(mirrored).any()
