"""The comparators' configs, for a few steps on rendered data."""

import pytest
import torch
from mmengine import Config
from mmpose.apis import init_model
from mmpose.registry import MODELS

from mmpose_sfda.apis import export
from mmpose_sfda.engine.run_config import resolve
from mmpose_sfda.errors import InputError
from mmpose_sfda.papers.comparators.pose_prior import KeypointsOnlyDataset, PosePrior
from tests.test_maps_configs import SMALL, TASKS
from tests.tiny import ROOT, runner_for, same_weights

METHODS = ("regda", "udape", "cc_ssl", "uda_animal", "post")
NO_VALIDATION = dict.fromkeys(["val_cfg", "val_dataloader", "val_evaluator"])


def trained_prior(task, layouts, folder, steps=2):
    options = {"data_root": str(layouts.root), "train_cfg.max_iters": steps, "model.width": 32}
    options |= {"train_dataloader.batch_size": 32, "log_level": "ERROR"}
    options |= {"optim_wrapper.optimizer.lr": 3e-3}
    return runner_for(f"comparators/{task}_post_prior.py", folder, options).train()


def small(task, method, layouts, tmp_path, changes=()):
    options = {**SMALL, **NO_VALIDATION, "data_root": str(layouts.root), "train_cfg.max_iters": 2}
    options["model.source_checkpoint"] = str(tmp_path / "source.pth")
    options |= dict(
        uda_animal={"model.losses.uda_animal.width": 8},
        post={"model.losses.post.prior": str(tmp_path / "prior")},
    ).get(method, {})
    runner = runner_for(
        f"comparators/{task}_{method}.py", tmp_path / "run", options | dict(changes)
    )
    torch.save(runner.model.teacher.state_dict(), tmp_path / "source.pth")
    return runner


@pytest.mark.parametrize(("method", "task"), zip(METHODS, [*TASKS, "rhd_h3d"][::-1]))
def test_each_method_trains_and_exports_a_plain_model(method, task, layouts, tmp_path):
    if method == "post":
        trained_prior(task, layouts, tmp_path / "prior")
    runner = small(task, method, layouts, tmp_path)
    model, source = runner.model, torch.load(tmp_path / "source.pth")
    own = {name: each.clone() for name, each in model.losses.state_dict().items()}
    runner.train()
    moved = {k for k, v in model.teacher.named_parameters() if not torch.equal(v, source[k])}
    assert "backbone.conv1.weight" in moved
    assert ("head.final_layer.weight" in moved) == (method != "post")
    if method in ("regda", "cc_ssl"):  # the result is the student, with its statistics
        images = torch.rand(1, 3, 64, 64)
        first, second = (n.eval()(images, None, "tensor") for n in (model.teacher, model.student))
        assert torch.equal(first, second)
    learnt = {k.split(".")[1] for k, v in model.losses.state_dict().items() if (v != own[k]).any()}
    assert learnt == dict(
        regda={"adversary"}, uda_animal={"refinement", "teacher_refinement", "classifier"}
    ).get(method, set())
    files = export(tmp_path / "run/run_config.py", tmp_path / "run/iter_2.pth", tmp_path / "out")
    assert same_weights(init_model(*map(str, files), device="cpu"), model.teacher.cpu())


@pytest.mark.parametrize("task", TASKS)
def test_every_config_names_its_tasks_data_and_bones(task, layouts):
    def resolved(path):
        config = Config.fromfile(ROOT / "configs" / path, format_python_code=False)
        config.merge_from_dict(dict(data_root=str(layouts.root)))
        return resolve(config)

    source, maps = (resolved(f"maps/{task}{end}.py") for end in ("_source", ""))
    for method in METHODS:
        config = resolved(f"comparators/{task}_{method}.py")
        crops = config.train_dataloader.dataset
        assert list(config.model.losses) == [method]
        assert config.model.source_checkpoint == maps.model.source_checkpoint
        assert crops.dataset == maps.train_dataloader.dataset.dataset
        assert method == "post" or crops.source == source.train_dataloader.dataset.dataset
    config = resolved(f"comparators/{task}_post_prior.py")
    prior = MODELS.build(dict(config.model, width=4))
    prior.check_dataset(KeypointsOnlyDataset(config.train_dataloader.dataset.dataset))
    assert len(prior.bones.unique()) == maps.model.estimator.head.out_channels - 2 * ("lsp" in task)


def test_the_prior_learns_that_disturbed_poses_lie_further_off(layouts, tmp_path):
    trained = trained_prior("surreal_lsp", layouts, tmp_path, steps=150)
    prior = PosePrior.load(str(tmp_path), "")
    random = torch.nn.functional.normalize(torch.randn(100, 13, 2), dim=-1)
    assert prior.distance(random).mean() > prior.distance(trained.clean).mean() + 0.4


@pytest.mark.parametrize(
    ("method", "changes", "message"),
    [
        ("post", {}, "does not exist. Train it: .*surreal_lsp_post_prior.py"),
        ("udape", {"model.losses.udape.encoder": "a.pth"}, "both `encoder` and `decoder`"),
        ("regda", {"train_dataloader.dataset.source.type": "H3DDataset"}, "other keypoints"),
        (
            "cc_ssl",
            {
                "train_dataloader.dataset": dict(
                    _delete_=True, type="UnlabelledDataset", dataset=None
                )
            },
            "needs labelled source images",
        ),
    ],
)
def test_what_a_method_lacks_is_said_before_training(method, changes, message, layouts, tmp_path):
    with pytest.raises(InputError, match=message):
        small("surreal_lsp", method, layouts, tmp_path, changes).train()
