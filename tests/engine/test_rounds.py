"""What happens to the labels after the first round, and before it if the user gave some."""

from types import SimpleNamespace

import pytest
import torch

from mmpose_sfda.adaptation.labelling import Labelling, Labels
from mmpose_sfda.adaptation.voting import Voting, far_turned
from mmpose_sfda.apis import adapt
from mmpose_sfda.geometry.views import Keypoints
from tests.tiny import progress_of, same_weights


def on_a_line(xs, scores, valid=(True, True, True)):
    xy = torch.tensor([[[x, 0.0] for x in xs]])
    return Keypoints(xy, torch.tensor([scores]), torch.tensor([valid]))


def test_an_earlier_label_stands_unless_the_model_is_surer_of_another_place():
    labelling = Labelling(dict(type="Voting"))
    labelling.labeller = lambda _: Labels(on_a_line([50, 50, 2], [0.9, 0.1, 0.5]))
    pool = SimpleNamespace(map=lambda _: [torch.tensor([5.0])])
    earlier = on_a_line([0, 0, 0], [10.0, 10, 10], (True, True, False))  # each weighs 0.25
    mended = labelling.mended(pool, earlier)
    assert mended.xy[0, :, 0].tolist() == pytest.approx([50, 0, 1.37], abs=0.01)
    assert mended.valid.tolist() == [[True, True, False]]


def test_a_run_that_is_resumed_in_a_round_ends_as_an_unbroken_one(tiny, tmp_path, accepting):
    options = {"model.losses.consensus.rounds": 2, "default_hooks.checkpoint.count": 3}
    whole = tiny.runner(
        tmp_path / "a", options | {"default_hooks.checkpoint.max_keep_ckpts": 3}, "default"
    )
    resume = {"resume": True, "load_from": str(tmp_path / "a/iter_2.pth")}
    teacher = whole.train().teacher
    assert [each["step"] for each in progress_of(whole).rounds] == [0, 3]
    again = tiny.runner(tmp_path / "b", options | resume, "default")
    assert same_weights(teacher, again.train().teacher)


@pytest.mark.parametrize("steps", [0, 3])
def test_the_model_that_votes_has_learnt_the_users_labels(
    tiny, plain_model, tmp_path, monkeypatch, accepting, steps
):
    voters, vote = [], Voting.__call__

    def watched(self, pool):
        voters.append(pool.model.teacher.head.final_layer.weight.clone())
        return vote(self, pool)

    monkeypatch.setattr(Voting, "__call__", watched)
    given = *plain_model, tiny.root / "target/unlabelled.json", tmp_path / "out"
    options = {"default_hooks.fine_tuning.steps": steps}
    adapt(*given, labelled=tiny.root / "target/val.json", iters=1, cfg_options=options)
    source = torch.load(plain_model[1])["state_dict"]["head.final_layer.weight"]
    assert torch.equal(voters[0], source) == (steps == 0)


def test_bodies_that_only_lean_do_not_count_as_turned():
    assert far_turned(torch.tensor([0.6, 0.1, 0, 0, 0, 0, 0, 0.3])) == 0
    assert far_turned(torch.tensor([0.1, 0.5, 0.1, 0.2, 0, 0, 0, 0.1])) == pytest.approx(0.3)
    assert far_turned(torch.tensor([0.7, 0.2, 0, 0.1])) == pytest.approx(0.3)
