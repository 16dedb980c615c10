"""What release 0.3.0 stored, written here by that release's own code out of the git history."""

import io
import subprocess
import tarfile

import pytest

from mmpose_sfda.apis import adapt
from mmpose_sfda.compat.checkpoints import load_checkpoint
from tests.tiny import ROOT, python, same_weights

RELEASE = """
import sys, tomllib
sys.modules["tomli"] = tomllib
from mmpose_sfda.apis import adapt
from mmpose_sfda.engine import MeanTeacherHook, guard
guard.is_blind, guard.objection = lambda _: False, lambda *_: None
*given, out = sys.argv[1:]
for recipe in ("default", "maps"):
    adapt(*given, f"{out}/{recipe}_whole", iters=6, recipe=recipe, device="cpu")
stock = MeanTeacherHook.before_train_iter
MeanTeacherHook.before_train_iter = lambda s, r, **k: 1 / 0 if r.iter == 3 else stock(s, r, **k)
for recipe in ("default", "maps"):
    try:
        adapt(*given, f"{out}/{recipe}_half", iters=6, recipe=recipe, device="cpu")
    except ZeroDivisionError:
        pass
"""


@pytest.fixture(scope="module")
def stored(tiny, plain_model, tmp_path_factory):
    archive = subprocess.run(["git", "archive", "71177bf"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("no git history")
    code, out = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("stored")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(code)
    given = *plain_model, tiny.root / "target/val.json"
    python("-c", RELEASE, *given, out, cwd=code)
    return given, out


@pytest.mark.parametrize("recipe", ["default", "maps"])
def test_a_half_finished_run_ends_as_that_release_would_end_it(stored, recipe, accepting):
    given, out = stored
    options = dict(iters=6, recipe=recipe, resume=True, device="cpu")
    assert "hooks" not in load_checkpoint(out / f"{recipe}_half/iter_3.pth")
    half, whole = (adapt(*given, out / f"{recipe}_{name}", **options) for name in ("half", "whole"))
    assert half["rounds"] == whole["rounds"] and half["guard"]["chosen"] == whole["guard"]["chosen"]
    results = (load_checkpoint(out / f"{recipe}_{n}/adapted.pth") for n in ("half", "whole"))
    assert same_weights(*(each["state_dict"] for each in results))


def test_a_finished_run_gets_a_new_report(stored):
    given, out = stored
    summary = adapt(*given, out / "default_whole", iters=6, resume=True, val=given[2])
    assert summary["steps"] == 6 and summary["val"]["after"]["pck"] > 0
