"""Transferable parameter learning (Eq. 5 to 7 of Domain Adaptive VoxelPose)."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import Any

import torch
from mmengine.dist import all_reduce_params
from mmengine.optim import OptimWrapper
from mmpose.registry import OPTIM_WRAPPERS
from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd

from mmpose_sfda.errors import InputError, check_choice
from mmpose_sfda.papers.voxelpose_da.domain_loss import DomainLoss

_EXACT_UP_TO = 2**16


def transferability(weights: list[Tensor], gradients: list[Tensor]) -> list[Tensor]:
    """Eq. 5."""
    scores = torch._foreach_mul(gradients, weights)
    torch._foreach_abs_(scores)
    return list(scores)


def cutoff(scores: list[Tensor], ratio: float) -> Tensor:
    """The score that the share `ratio` of all lie above.

    A large module is judged by an even sample of its weights, which is within about 1% of it.
    """
    least = math.ceil(sum(score.numel() for score in scores) / _EXACT_UP_TO)
    # A stride that shared a factor with a kernel's shape would see one of its taps alone.
    stride = next(n for n in itertools.count(least) if math.gcd(n, 2 * 3 * 5 * 7) == 1)
    sample = torch.cat([s.as_strided((s.numel(),), (1,))[::stride] for s in scores])
    dropped = round((1 - ratio) * len(sample))
    return sample.kthvalue(dropped).values if dropped else sample.new_full((), -1)


@OPTIM_WRAPPERS.register_module()
class TransParOptimWrapper(OptimWrapper):
    """In each top-level module, only the most transferable weights take the optimiser's step.

    The other weights of its convolutions and linear layers only decay (Eq. 7). The update is
    masked, since with momentum a zero gradient still moves a weight. Biases and norms update
    as usual.

    Args:
        transferable_ratio: The share that takes the step. 1 is the plain optimiser.
        score: The gradient of Eq. 5: of the `"total"` loss, or of the `"domain"` loss alone,
            under which weights that it does not reach update as usual.
        amp_dtype: `"bfloat16"` or `"float16"` (with loss scaling) for a model that does not
            choose its own precision.
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        transferable_ratio: float = 0.7,
        score: str = "total",
        amp_dtype: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(optimizer, **options)
        check_choice("score", score, ("total", "domain"))
        check_choice("amp_dtype", amp_dtype, (None, "bfloat16", "float16"))
        if not 0 <= transferable_ratio <= 1:
            raise InputError(f"`transferable_ratio` must be from 0 to 1, not {transferable_ratio}.")
        self.ratio, self.score, self.amp_dtype = transferable_ratio, score, amp_dtype
        self._device = optimizer.param_groups[0]["params"][0].device.type
        self._scaler = torch.amp.GradScaler(self._device) if amp_dtype == "float16" else None
        self._modules: list[list[Tensor]] | None = None
        self._domain_losses: list[Tensor] = []
        self._domain_gradients: dict[Tensor, Tensor] = {}

    def bind(self, model: nn.Module) -> None:
        """Learn which weight belongs to which module. `optim_context` does it when first used."""
        model = getattr(model, "module", model)
        trained = {p for group in self.optimizer.param_groups for p in group["params"]}
        self._modules = []
        for child in list(model.children()) or [model]:
            layers = (each for each in child.modules() if isinstance(each, _ConvNd | nn.Linear))
            weights = dict.fromkeys(layer.weight for layer in layers)
            self._modules.append([w for w in weights if w in trained and w.requires_grad])
            trained -= set(weights)
        if self.score == "domain":
            aligners = [each for each in model.modules() if isinstance(each, DomainLoss)]
            if not aligners:
                raise InputError("TransPar's score='domain' needs a model with a `domain_loss`.")
            for aligner in aligners:
                aligner.recorded = self._domain_losses

    @contextlib.contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        if self._modules is None:
            self.bind(model)
        precision: contextlib.AbstractContextManager = contextlib.nullcontext()
        if self.amp_dtype:
            precision = torch.autocast(self._device, getattr(torch, self.amp_dtype))
        with super().optim_context(model), precision:
            yield

    def backward(self, loss: Tensor, **options: Any) -> None:
        scaled = self._scaler.scale if self._scaler else lambda value: value
        if self._domain_losses:
            weights = list(itertools.chain.from_iterable(self._modules or []))
            domain = scaled(torch.stack(self._domain_losses).sum())
            self._domain_losses.clear()
            found = torch.autograd.grad(domain, weights, retain_graph=True, allow_unused=True)
            for weight, gradient in zip(weights, found):
                if gradient is not None:
                    earlier = self._domain_gradients.get(weight, 0)
                    self._domain_gradients[weight] = gradient + earlier
        super().backward(scaled(loss), **options)

    @torch.no_grad()
    def step(self, **options: Any) -> None:
        if self._scaler:
            self._scaler.unscale_(self.optimizer)
        if self.clip_grad_kwargs:
            self._clip_grad()
        held = list(self._held_back())
        if self._scaler:
            scale = self._scaler.get_scale()
            self._scaler.step(self.optimizer, **options)
            self._scaler.update()
            if self._scaler.get_scale() < scale:  # it overflowed, and no step was taken
                return
        else:
            self.optimizer.step(**options)
        for weights, decayed, masks in held:  # Eq. 6 and 7
            torch._foreach_lerp_(weights, decayed, masks)

    def _held_back(self) -> Iterator[tuple[list[Tensor], ...]]:
        """A module's eligible weights, what decay makes of them, and 1 where only that counts."""
        if self._modules is None:
            raise RuntimeError("Compute the loss under `optim_context(model)`, or call `bind`.")
        domain, self._domain_gradients = self._domain_gradients, {}
        if self.ratio == 1:
            return
        all_reduce_params(list(domain.values()))  # every rank must choose the same weights
        decay = {
            weight: 1 - group["lr"] * group.get("weight_decay", 0)
            for group in self.optimizer.param_groups
            for weight in group["params"]
        }
        for module in self._modules:
            pairs = ((w, domain.get(w) if self.score == "domain" else w.grad) for w in module)
            gradients = {weight: each for weight, each in pairs if each is not None}
            if gradients:
                weights = list(gradients)
                scores = transferability(weights, list(gradients.values()))
                least = cutoff(scores, self.ratio)
                decayed = torch._foreach_mul(weights, [decay[weight] for weight in weights])
                yield weights, list(decayed), [score.le_(least) for score in scores]

    def state_dict(self) -> dict[str, Any]:
        scaler = dict(loss_scaler=self._scaler.state_dict()) if self._scaler else {}
        return super().state_dict() | scaler

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        scaler = state_dict.pop("loss_scaler", None)
        if scaler and self._scaler:
            self._scaler.load_state_dict(scaler)
        super().load_state_dict(state_dict)
