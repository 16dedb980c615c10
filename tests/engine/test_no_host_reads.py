"""A training step on torch's `meta` device, whose tensors have shapes but no values.

Whatever reads a value back to the host, has a shape that depends on values, or mixes in a tensor
of the CPU raises there. On a GPU, each of those would stall the step or break it.
"""

import pytest
import torch
from torch.utils._pytree import tree_map_only

from mmpose_sfda.apis import rig_train
from mmpose_sfda.rig.ray_pose import RayPose
from tests.rigs import stage, write_openpose
from tests.tiny import Watch


class Caught(Exception):
    """Carries a model and its first batch out of a run."""


def step_without_values(model, batch):
    batch = tree_map_only(torch.Tensor, lambda each: each.to("meta"), batch)
    torch.nn.Module.to(model, "meta")
    sum(model.loss(**batch).values()).backward()
    return [each.grad.device.type for each in model.parameters() if each.grad is not None]


def first_step_of(runner):
    def stop(runner, batch):
        raise Caught(runner.model, batch)

    runner.register_hook(Watch(stop))
    with pytest.raises(Caught) as caught:
        runner.train()
    return caught.value.args


@pytest.mark.parametrize("recipe", ["default", "maps"])
def test_a_step_of_adaptation(tiny, tmp_path, accepting, recipe):
    assert set(step_without_values(*first_step_of(tiny.runner(tmp_path, recipe=recipe)))) == {
        "meta"
    }


def test_the_check_can_fail(tiny, tmp_path):
    model, batch = first_step_of(tiny.runner(tmp_path))
    model.losses.consistency.confident = lambda score: score > float(score.median())
    with pytest.raises(RuntimeError, match="meta"):
        step_without_values(model, batch)


def test_a_step_of_the_3d_model(tmp_path, monkeypatch, few_scenes):
    def stop(model, data, optim_wrapper):
        raise Caught(model, dict(source=data))

    monkeypatch.setattr(RayPose, "train_step", stop)
    scene = stage(views=3, frames=4)
    given = (
        scene.write_toml(tmp_path / "a.toml"),
        write_openpose(tmp_path / "in", scene.detections()),
    )
    with pytest.raises(Caught) as caught:
        rig_train(*given, tmp_path / "model", iters=2)
    assert set(step_without_values(*caught.value.args)) == {"meta"}
