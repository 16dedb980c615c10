"""MMPose's hooks that draw predictions, for samples whose pixels are not those of their file."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mmengine.runner import Runner
from mmpose.engine.hooks import BadCaseAnalysisHook, PoseVisualizationHook
from mmpose.registry import HOOKS

from mmpose_sfda.io.images import write_image


@contextlib.contextmanager
def _as_files(dataset: Any, samples: Sequence[Any]) -> Iterator[list[Any]]:
    """Copies of `samples` whose `img_path` shows what the model saw. The stock hooks read it."""
    with tempfile.TemporaryDirectory() as folder:
        copies = [sample.new() for sample in samples]
        for copy in copies:
            if (index := copy.get("raw_ann_info", {}).get("pixels_of")) is not None:
                path = Path(folder, str(index), f"{Path(copy.img_path).stem}.png")
                write_image(path, dataset.get_data_info(index)["img"])
                copy.set_metainfo(dict(img_path=str(path)))
        yield copies


class _OnLoadedPixels:
    enable: bool

    def after_val_iter(self, runner: Runner, batch_idx: int, data_batch: Any, outputs: Any) -> None:
        if self.enable:
            with _as_files(runner.val_dataloader.dataset, outputs[:1]) as shown:
                stock: Any = super()
                stock.after_val_iter(runner, batch_idx, dict(data_samples=shown), shown)

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any, outputs: Any
    ) -> None:
        if self.enable:
            with _as_files(runner.test_dataloader.dataset, outputs) as shown:
                stock: Any = super()
                stock.after_test_iter(runner, batch_idx, data_batch, shown)


@HOOKS.register_module()
class NativeVisualizationHook(_OnLoadedPixels, PoseVisualizationHook):
    """`--show-dir`, also for RHD's mirrored hands and the frames of SURREAL's videos."""


@HOOKS.register_module()
class NativeBadCaseHook(_OnLoadedPixels, BadCaseAnalysisHook):
    """`--badcase`, likewise."""
