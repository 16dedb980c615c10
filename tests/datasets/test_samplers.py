import itertools

import pytest

from mmpose_sfda.engine.samplers import StepSampler
from mmpose_sfda.errors import InputError
from mmpose_sfda.papers.maps.selection import SelfPacedSampler


def take(sampler, count):
    sampler.seek(sampler.drawn)
    return list(itertools.islice(sampler, count))


def test_each_pass_has_every_sample_in_a_new_order():
    drawn = take(StepSampler(range(20), seed=3), 40)
    assert sorted(drawn[:20]) == sorted(drawn[20:]) == list(range(20))
    assert drawn[:20] != drawn[20:]
    assert drawn != take(StepSampler(range(20), seed=4), 40)


@pytest.mark.parametrize("start", [0, 1, 6, 7, 50])
def test_ranks_share_one_stream_from_any_step(start):
    whole = take(StepSampler(range(7), seed=0), 300)
    for rank in range(3):
        sampler = StepSampler(range(7), seed=0)
        sampler.rank, sampler.world_size = rank, 3
        sampler.seek(start)
        assert take(sampler, 20) == whole[rank::3][start : start + 20]


def test_a_stock_loop_gets_one_epoch_at_a_time():
    sampler = StepSampler(range(10), seed=0)
    sampler.set_epoch(1)
    assert list(sampler) == take(StepSampler(range(10), seed=0), 20)[10:]


def test_shares_spread_over_the_rounds():
    spread = SelfPacedSampler(range(10), shares=(0.1, 0.2, 0.3), rounds=5, seed=0)
    assert spread.shares.tolist() == pytest.approx([0.1, 0.15, 0.2, 0.25, 0.3])


@pytest.mark.parametrize("shares", [(), (0.0,), (30, 40)])
def test_bad_shares_are_refused(shares):
    with pytest.raises(InputError, match="shares"):
        SelfPacedSampler(range(10), shares, seed=0)
