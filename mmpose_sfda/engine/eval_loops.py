"""Validation and test loops. They report, and never choose anything."""

from typing import Any

from mmengine.runner import Runner, TestLoop, ValLoop
from mmpose.registry import LOOPS

from mmpose_sfda.engine.allocator import reusing_freed_memory
from mmpose_sfda.engine.run_config import resolved_loader


@LOOPS.register_module()
class ReportValLoop(ValLoop):
    """Validates on a resolved data set.

    A model with several networks names them in `roles`, and each is validated in turn as its
    `role`. So a `TeacherStudent` gives `teacher/…` and `student/…`.
    """

    def __init__(self, runner: Runner, dataloader: Any, **options: Any) -> None:
        super().__init__(runner, resolved_loader(runner.cfg, "val", dataloader), **options)

    def run(self) -> dict[str, float]:
        runner = self.runner
        model = getattr(runner.model, "module", runner.model)
        if not hasattr(model, "roles"):
            return super().run()
        runner.call_hook("before_val")
        runner.call_hook("before_val_epoch")
        model.eval()
        metrics = {}
        for role in model.roles:
            runner.logger.info(f"Validating the {role}")
            model.role = role
            for index, batch in enumerate(self.dataloader):
                self.run_iter(index, batch)
            found = self.evaluator.evaluate(len(self.dataloader.dataset))
            metrics.update({f"{role}/{name}": value for name, value in found.items()})
        runner.call_hook("after_val_epoch", metrics=metrics)
        runner.call_hook("after_val")
        return metrics


@LOOPS.register_module()
class ReportTestLoop(TestLoop):
    """Tests on a resolved data set. A `TeacherStudent` is tested by its teacher."""

    def __init__(self, runner: Runner, dataloader: Any, **options: Any) -> None:
        super().__init__(runner, resolved_loader(runner.cfg, "test", dataloader), **options)

    @reusing_freed_memory()
    def run(self) -> dict[str, float]:
        return super().run()
