"""The configs of the MAPS paper, on rendered data in the native layouts."""

import shutil

import numpy as np
import pytest
import torch
from mmengine import Config
from mmpose.apis import init_model

from mmpose_sfda.apis import browse, export
from mmpose_sfda.engine.run_config import resolve
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.images import read_image
from tests.tiny import ROOT, cfg_options, python, runner_for, same_weights

MAPS = ROOT / "configs/maps"
TASKS = dict(  # the shares of easy samples
    synanimal_animalpose=(0.3, 0.4, 0.5),
    synanimal_tigdog=(0.1, 0.15, 0.2),
    surreal_lsp=(0.1, 0.2, 0.3),
    rhd_h3d=(0.25, 0.35, 0.45),
)
COLUMNS = dict(  # one of each task's table, and how its keypoints' names end
    synanimal_animalpose=("dog/Hoof", "hoof"),
    synanimal_tigdog=("tiger/Chin", "chin"),
    surreal_lsp=("Wrist", "wrist"),
    rhd_h3d=("PIP", "2"),
)
SHORT = {
    "train_cfg.max_iters": 3,
    "train_dataloader.batch_size": 2,
    "model.estimator.backbone.init_cfg": None,
    **{f"{stage}_dataloader.num_workers": 0 for stage in ("train", "val", "test")},
    "log_level": "ERROR",
}
SMALL = {
    **SHORT,
    "model.estimator.backbone.depth": 18,
    "model.estimator.backbone.stem_channels": 16,
    "model.estimator.backbone.base_channels": 16,
    "model.estimator.head.in_channels": 128,
    "model.estimator.head.deconv_out_channels": (8, 8, 8),
}


def run(name, options):
    return runner_for(MAPS / f"{name}.py", f"work_dirs/{name}", options)


@pytest.mark.parametrize("task", TASKS)
def test_source_stage_adaptation_test_and_export(task, layouts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {**SMALL, "data_root": str(layouts.root)}
    run(f"{task}_source", options).train()
    teacher = run(task, options).train().teacher
    checkpoint = f"work_dirs/{task}/iter_3.pth"
    tester, (column, ending) = run(task, {**options, "load_from": checkpoint}), COLUMNS[task]
    names, predict = tester.test_evaluator.dataset_meta["keypoint_id2name"], tester.model.test_step

    def right_in_one_group(batch):
        samples = predict(batch)
        error = np.array([[0 if name.endswith(ending) else 1e4] for name in names.values()])
        for sample in samples:
            sample.pred_instances.keypoints = sample.gt_instances.keypoints + error
        return samples

    monkeypatch.setattr(tester.model, "test_step", right_in_one_group)
    metrics = tester.test()
    groups = {key: value for key, value in metrics.items() if not key.endswith(("Avg", "PCK"))}
    assert groups[column] == groups[f"cells/{column}"] == 100
    right = {key.rpartition("/")[2] for key, value in groups.items() if value > 0}
    assert right == {column.rpartition("/")[2]}
    assert same_weights(tester.model.teacher, teacher)
    files = export(f"work_dirs/{task}/run_config.py", checkpoint, "out")
    assert same_weights(init_model(*map(str, files), device="cpu"), teacher.cpu())


def test_the_headline_config_steps_at_full_size(layouts, tmp_path):
    options = {**SHORT, "data_root": str(layouts.root), "train_cfg.max_iters": 1}
    options |= {"train_dataset.indices": 2, "train_dataloader.sampler.rounds": 1}
    options |= {
        "default_hooks.checkpoint": None,
        "model.source_checkpoint": str(tmp_path / "a.pth"),
    }
    options |= dict.fromkeys(["val_cfg", "val_dataloader", "val_evaluator"])
    runner = runner_for(MAPS / "synanimal_animalpose.py", tmp_path, options)
    before = runner.model.teacher.head.final_layer.weight.clone()
    torch.save(runner.model.teacher.state_dict(), tmp_path / "a.pth")
    model = runner.train()
    assert (model.teacher.backbone.depth, model.adapter.input_size) == (101, (256, 256))
    assert not torch.equal(model.teacher.head.final_layer.weight, before)


@pytest.mark.parametrize("task", TASKS)
def test_the_papers_settings(task):
    source, maps = (Config.fromfile(MAPS / f"{task}{end}.py") for end in ("_source", ""))
    assert (source.train_cfg.max_iters, maps.train_cfg.max_iters) == (25000, 7500)
    assert [round(25000 * share) for share in source.param_scheduler.shares] == [15000, 20000]
    assert maps.train_dataloader.sampler.shares == TASKS[task]
    assert maps.model.losses.consistency.quantile == (0.01 if task == "rhd_h3d" else 0.5)


@pytest.mark.parametrize("path", sorted(MAPS.rglob("*.py")), ids=lambda path: path.stem)
def test_data_root_reaches_every_data_set(path):
    config = Config.fromfile(path)
    config.merge_from_dict(dict(data_root="/elsewhere"))
    config = resolve(config)
    datasets = config.train_dataloader.dataset, config.val_dataloader, config.test_dataloader
    assert [each.dataset.data_root for each in datasets] == ["/elsewhere"] * 3


def test_the_headline_command_says_all_that_is_missing(tmp_path):
    printed = python(
        ROOT / "tools/train.py", MAPS / "synanimal_animalpose.py", cwd=tmp_path, check=False
    )
    message = printed[printed.index("error: ") :]
    for part in ("animal-pose/keypoints.json", "images/", "data_root=DIR", "animalpose_source.py"):
        assert part in message


def test_an_unfinished_source_run_is_refused(layouts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {**SMALL, "data_root": str(layouts.root), "default_hooks.checkpoint.interval": 2}
    run("surreal_lsp_source", {**options, "default_hooks.checkpoint.save_last": False}).train()
    with pytest.raises(InputError, match="has not finished"):
        run("surreal_lsp", options).train()


def test_the_reproduction_tool_skips_what_is_finished(layouts, tmp_path):
    data = shutil.copytree(layouts.root, tmp_path / "data")
    command = ["tools/benchmarks/reproduce_maps.py", "rhd_h3d", "--out", tmp_path, "--seeds", 1]
    command += cfg_options({**SMALL, "data_root": data})
    first = python(*command)
    shutil.rmtree(data)
    again = python(*command)
    assert first.count("train: ") == 3 and "train: " not in again and "test: " not in again
    table = again[again.index("| PCK") :]
    assert first.endswith(table) and "nan" not in table and "80.0" in table


def test_browse_draws_each_data_set(layouts, tmp_path):
    options = dict(data_root=str(layouts.root))
    files = browse(MAPS / "rhd_h3d_source.py", tmp_path / "a", 2, options=options)
    assert [path.name for path in files] == ["train.jpg", "test.jpg"]
    assert [len(read_image(path)) // 220 for path in files] == [3, 1]  # rows of pictures


@pytest.mark.parametrize("task", ["rhd_h3d", "surreal_lsp"])
def test_predictions_are_drawn_on_what_the_model_saw(task, layouts, tmp_path, monkeypatch):
    """RHD has mirrored hands, and SURREAL frames of videos."""
    monkeypatch.chdir(tmp_path)
    config = Config.fromfile(MAPS / f"{task}_source.py")
    options = {
        **SMALL,
        "data_root": str(layouts.root),
        "test_dataloader.dataset": dict(config.val_dataloader.dataset, _delete_=True),
        "default_hooks.visualization": dict(enable=True, out_dir="shown", interval=1),
        "default_hooks.badcase": dict(enable=True, badcase_thr=2),
    }
    runner, drawn = run(f"{task}_source", options), []
    monkeypatch.setattr(
        runner.visualizer, "add_datasample", lambda _, image, **__: drawn.append(image) or image
    )
    dataset = runner.test_dataloader.dataset
    infos = [dataset.get_data_info(index) for index in range(len(dataset))]
    seen = [info["img"] if "img" in info else read_image(info["img_path"]) for info in infos]
    assert any("img" in info for info in infos)
    runner.test()
    runner.val()
    assert len(drawn) == 3 * len(seen) + 1  # a bad case takes two calls
    assert {image[..., ::-1].tobytes() for image in drawn} == {image.tobytes() for image in seen}
