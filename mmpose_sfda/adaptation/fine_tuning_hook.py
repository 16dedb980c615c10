"""Fine-tunes the model on the user's few labels, before it labels the rest of the footage."""

import torch
from mmengine.dist import broadcast
from mmengine.runner import Runner
from mmpose.registry import HOOKS

from mmpose_sfda.adaptation.batch_norm import batch_norms
from mmpose_sfda.adaptation.losses.labelled import labelled_loss
from mmpose_sfda.adaptation.run import AdaptationHook
from mmpose_sfda.engine.seeds import seeded

_BATCH, _PASSES_A_STEP = 8, 3.5


@HOOKS.register_module()
class FineTuningHook(AdaptationHook):
    """Trains both networks on the crops of a `LabelledLoss`, if there is one, before the run.

    The pseudo labels then follow the user's idea of where each keypoint lies, and do not pull the
    model back to the source's.

    Args:
        steps: The most that it takes; fewer if the run has few crops. 0 switches it off.
        lr: Adam's highest learning rate.
    """

    def __init__(self, steps: int = 100, lr: float = 2e-4) -> None:
        self.steps, self.lr = steps, lr

    def _steps(self, pool: int) -> int:
        return min(self.steps, pool // 3) if self.run.labelled else 0

    def cost(self, pool: int) -> float:
        return self._steps(pool) * _BATCH * _PASSES_A_STEP

    def prepare(self, runner: Runner) -> None:
        model, steps = self.run.model, self._steps(len(self.run.trained))
        if runner.iter > 0 or not steps:
            return
        student = model.student.train()
        for layer in batch_norms(student):
            layer.eval()
        optimizer = torch.optim.Adam(student.parameters(), self.lr, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, self.lr, steps + 10, pct_start=0.15, cycle_momentum=False
        )
        with seeded(runner.seed):
            for _ in range(steps):
                labelled_loss(model, student, self.run.labelled, _BATCH).backward()
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
        for parameter in student.parameters():
            broadcast(parameter.data)
        model.teacher.load_state_dict(student.state_dict())
        self.run.has_changed_weights = True
        runner.logger.info(f"Fine-tuned on {len(self.run.labelled)} labelled crops: {steps} steps")
