import pytest
import torch
from mmpose.registry import MODELS
from torch.utils.data import default_collate

from mmpose_sfda.adaptation.augment import RandomView
from mmpose_sfda.adaptation.estimators import normalise
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.views import Keypoints, View
from tests.tiny import ROOT, runner_for

STOCK = "mmpose::body_2d_keypoint/topdown_heatmap/coco/td-hm_"


def random_batch(size, keypoints, device="cpu"):
    flips = torch.arange(keypoints).flip(0).expand(2, -1)
    images = torch.randint(0, 256, (2, 3, size[1], size[0]), dtype=torch.uint8)
    view = View(*(each.to(device) for each in (images, torch.eye(3).expand(2, 3, 3), flips)))
    score = torch.ones(2, keypoints, device=device)
    labels = Keypoints(torch.rand(2, keypoints, 2, device=device) * 60, score, score > 0)
    return dict(target=dict(view=view), easy=dict(view=view, keypoints=labels))


def test_eq_10_weighs_and_adds_the_terms(tiny, tmp_path):
    def losses(options):
        model = tiny.runner(tmp_path, options).model
        model.load_state_dict(torch.load(tmp_path / "plain.pth"))
        torch.manual_seed(1)
        return model.parse_losses(
            model.loss(**model.data_preprocessor(random_batch((64, 64), 18)))
        )[1]

    torch.save(tiny.runner(tmp_path).model.teacher.state_dict(), tmp_path / "plain.pth")
    one = losses({"model.losses.consistency.quantile": 0})
    other = losses(
        {
            "model.losses.consistency.quantile": 0,
            "model.losses.mixup.weight": 2,
            "model.losses.self_paced.weight": 0.25,
        }
    )
    assert all(value > 0 for value in one.values())
    expected = one["loss_consistency"] + 2 * one["loss_mixup"] + 0.25 * one["loss_self_paced"]
    assert other["loss"].item() == pytest.approx(expected.item())


def test_a_step_never_reads_a_value_from_the_device(tiny, tmp_path):
    # Tensors on the meta device have no values: item(), nonzero() and `if` all fail on them.
    extras = dict(cutouts=2, blur=1.0, noise=0.1)
    options = {f"model.student_view.{key}": value for key, value in extras.items()}
    model = tiny.runner(tmp_path, options).model.to("meta")
    losses = model.loss(**random_batch((64, 64), 18, "meta"))
    assert [each.device.type for each in losses.values()] == ["meta"] * 3


def test_bf16_runs_the_network_but_not_its_last_layer(tiny, tmp_path):
    model = tiny.runner(tmp_path, {"model.precision": "bf16"}).model
    seen = {}
    for name, layer in dict(
        first=model.student.backbone.conv1, last=model.student.head.final_layer
    ).items():
        layer.register_forward_hook(lambda _, __, out, name=name: seen.update({name: out}))
    model.loss(**model.data_preprocessor(random_batch((64, 64), 18)))
    assert (seen["first"].dtype, seen["last"].dtype) == (torch.bfloat16, torch.float32)
    assert seen["first"].is_contiguous(memory_format=torch.channels_last)


def test_the_example_with_a_stock_model_takes_a_step(tmp_path):
    name = "mobilenetv2_8xb64-210e_coco-256x192.py"
    model = runner_for(
        ROOT / "configs/examples/mmpose_model.py",
        tmp_path,
        {"model.estimator": STOCK + name, "log_level": "ERROR"},
    ).model
    batch = model.data_preprocessor(random_batch(model.adapter.input_size, 17))
    xy, *rest = model.label(batch["target"]["view"], model.teacher_view)
    # Random weights put every label in the corner, which the student's view may cut off.
    batch["target"]["keypoints"] = Keypoints(xy + 96, *rest)
    model.parse_losses(model.train().loss(**batch))[0].backward()
    gradient = next(model.student.backbone.parameters()).grad
    assert gradient.isfinite().all() and gradient.any()
    assert all(each.grad is None for each in model.teacher.parameters())
    images = batch["target"]["view"].images
    stock = model.teacher.data_preprocessor(dict(inputs=list(images), data_samples=[]))["inputs"]
    torch.testing.assert_close(normalise(model.teacher.data_preprocessor, images.float()), stock)


def test_other_kinds_of_model_are_refused():
    with pytest.raises(InputError, match="BottomupPoseEstimator, which is not supported"):
        MODELS.build(
            dict(
                type="TeacherStudent",
                estimator=dict(type="BottomupPoseEstimator"),
                source_checkpoint=None,
                losses={},
            )
        )


def test_pseudo_labels_are_stock_predictions_on_real_images(real_data, tmp_path):
    options = {
        "data_root": str(real_data / "lsp"),
        "model.estimator": str(real_data / "source_model/config.py"),
        "model.source_checkpoint": str(real_data / "source_model/model.pth"),
        "model.precision": "fp32",
        "train_cfg.minutes": None,
        "log_level": "ERROR",
    }
    runner = runner_for("benchmark/easy_hard.py", tmp_path, options)
    model, crops = runner.model.eval(), runner.train_dataloader.dataset
    runner.load_checkpoint(options["model.source_checkpoint"])
    assert runner.test()["PCK"] == pytest.approx(69.1, abs=0.1)
    with torch.no_grad():
        stock = model.test_step(next(iter(runner.test_dataloader)))
    batch = model.data_preprocessor(default_collate([crops[i] for i in range(32)]))
    ours = model.label(batch["view"], RandomView())
    expected = torch.cat([torch.tensor(each.pred_instances.keypoints) for each in stock])
    error = (ours.xy.cpu() - expected).norm(dim=-1)
    assert error.quantile(0.95) < 0.1
