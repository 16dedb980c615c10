import copy

import pytest
import torch
from mmengine.optim import OptimWrapper
from torch import nn

from mmpose_sfda.papers.voxelpose_da.discriminator import DropoutDomainDiscriminator
from mmpose_sfda.papers.voxelpose_da.domain_loss import Domain
from mmpose_sfda.papers.voxelpose_da.transpar import TransParOptimWrapper, cutoff
from tests.tiny import same_weights

OPTIMIZERS = dict(
    sgd=lambda p: torch.optim.SGD(p, 0.1, momentum=0.9, weight_decay=0.05),
    adam=lambda p: torch.optim.Adam(p, 0.1, weight_decay=0.05),
    adamw=lambda p: torch.optim.AdamW(p, 0.1, weight_decay=0.05),
)
each_optimizer = pytest.mark.parametrize("make", OPTIMIZERS.values(), ids=OPTIMIZERS)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(
            nn.Conv2d(2, 5, 3), nn.BatchNorm2d(5), nn.ConvTranspose2d(5, 4, 2)
        )
        self.backbone.to(memory_format=torch.channels_last)
        self.head = nn.Conv3d(1, 10, (4, 2, 2))
        self.domain_loss = DropoutDomainDiscriminator(4, 1, hidden_channels=10, ramp=False)

    def forward(self, images):
        features = self.backbone(images)
        domain = self.domain_loss(*map(Domain, features.chunk(2)))["loss_domain"]
        return (self.head(features[:, None]).float() - 1).square().mean() + domain


def train(net, wrapper, steps, first=0):
    for step in range(first, first + steps):
        images = torch.randn(4, 2, 5, 5, generator=torch.Generator().manual_seed(step))
        with wrapper.optim_context(net):
            loss = net(images)
        wrapper.update_params(loss)
    return net


def flat(module):
    return torch.cat([p.detach().flatten() for p in module.parameters() if p.dim() > 1])


@each_optimizer
@pytest.mark.parametrize("options", [{}, dict(accumulative_counts=2, clip_grad=dict(max_norm=0.1))])
def test_ratio_1_is_the_plain_optimiser(make, options):
    ours, plain = Net(), Net()
    plain.load_state_dict(ours.state_dict())
    train(ours, TransParOptimWrapper(make(ours.parameters()), 1.0, **options), 4)
    assert same_weights(ours, train(plain, OptimWrapper(make(plain.parameters()), **options), 4))


@each_optimizer
@pytest.mark.parametrize("options", [{}, dict(accumulative_counts=2, clip_grad=dict(max_norm=0.1))])
def test_the_top_share_of_each_module_steps_and_the_rest_only_decays(make, options):
    net, steps = Net(), options.get("accumulative_counts", 1)
    wrapper = TransParOptimWrapper(make(net.parameters()), 0.7, **options)
    train(net, wrapper, 2 * steps)  # so that there is momentum
    before, plain = copy.deepcopy(net), copy.deepcopy(net)
    reference = OptimWrapper(make(plain.parameters()), **options)
    reference.load_state_dict(copy.deepcopy(wrapper.state_dict()))
    reference.zero_grad = lambda: None
    train(plain, reference, steps, first=9)
    train(net, wrapper, steps, first=9)
    for name, module in net.named_children():
        old, stepped = flat(getattr(before, name)), getattr(plain, name)
        gradient = torch.cat([p.grad.flatten() for p in stepped.parameters() if p.dim() > 1])
        order = (gradient * old).abs().argsort()
        held, free = order.tensor_split([round(0.3 * len(order))])
        assert torch.equal(flat(module)[held], old[held] * (1 - 0.1 * 0.05))
        assert torch.equal(flat(module)[free], flat(stepped)[free])
    assert all(
        torch.equal(a, b) for a, b in zip(net.parameters(), plain.parameters()) if a.dim() == 1
    )


def test_the_domain_score_leaves_other_modules_alone():
    def after(**options):
        torch.manual_seed(0)
        net = Net()
        return train(net, TransParOptimWrapper(OPTIMIZERS["adamw"](net.parameters()), **options), 1)

    domain, total, plain = after(score="domain"), after(), after(transferable_ratio=1)
    assert same_weights(domain.head, plain.head) and not same_weights(total.head, plain.head)
    held = flat(domain.backbone) != flat(plain.backbone)
    assert held.sum() == round(0.3 * len(held))
    assert not torch.equal(held, flat(total.backbone) != flat(plain.backbone))


@pytest.mark.parametrize("amp_dtype", [None, "bfloat16", "float16"])
def test_mixed_precision_and_resume(amp_dtype):
    def start():
        torch.manual_seed(0)
        net = Net()
        return net, TransParOptimWrapper(OPTIMIZERS["adamw"](net.parameters()), amp_dtype=amp_dtype)

    (whole, wrapper), (first, first_wrapper), (second, second_wrapper) = start(), start(), start()
    kinds, initial = set(), flat(whole.head)
    whole.head.register_forward_hook(lambda _, __, output: kinds.add(output.dtype))
    train(whole, wrapper, 10)
    second.load_state_dict(train(first, first_wrapper, 5).state_dict())
    second_wrapper.load_state_dict(first_wrapper.state_dict())
    assert same_weights(train(second, second_wrapper, 5, first=5), whole)
    assert kinds == {getattr(torch, amp_dtype or "float32")}
    assert 0.05 < (flat(whole.head) - initial).abs().max() < 2


def test_a_large_module_keeps_its_share_to_a_percent():
    scores = [torch.rand(256, 256, 3, 3) * torch.arange(1, 10).view(3, 3), torch.rand(512, 300)]
    least = cutoff(scores, 0.7)
    share = sum((s > least).sum() for s in scores) / sum(s.numel() for s in scores)
    assert share.item() == pytest.approx(0.7, abs=0.01)
