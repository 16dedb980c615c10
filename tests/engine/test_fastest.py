import itertools
import os
import subprocess
import sys
import threading

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from mmpose_sfda.engine import fastest
from mmpose_sfda.engine.compiled import Compiled, Traceable, to_openvino
from mmpose_sfda.engine.fastest import Fastest, relative_error
from mmpose_sfda.engine.quantising import quantised, rounded
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.prefetching import prefetched


def network():
    layers = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, 2, 1), nn.SiLU(), nn.Conv2d(16, 16, 3, 1, 1, groups=16), nn.ReLU()),
        *(nn.ConvTranspose2d(16, 16, 4, 2, 1), nn.ReLU(), nn.Conv2d(16, 4, 1, bias=False)),
    )
    return Traceable(layers, lambda images: (layers(images), images.mean(dim=(2, 3))))


def pictures(count, side=16):
    return F.interpolate(torch.randn(count, 3, 4, 4), side, mode="bilinear")


@torch.no_grad()
@pytest.mark.parametrize("threads", [1, 3])
def test_openvino_gives_torchs_outputs_in_order_at_any_batch_size(threads, monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: threads)
    own = network()
    run = Compiled(to_openvino(own, pictures(1)), batch=9)
    for count in (9, 2, *[1] * 40, 9):
        torch.testing.assert_close(run(images := pictures(count)), own(images))


@torch.no_grad()
def test_int8_is_near_fp32_and_leaves_the_model_as_it_was():
    own, images = network(), pictures(8)
    model = to_openvino(own, images)
    assert (
        1e-3
        < relative_error(own(images), Compiled(quantised(model, pictures(8)), 8)(images))
        < 0.06
    )
    assert relative_error(own(images), Compiled(model, 8)(images)) < 1e-5
    assert Compiled(quantised(model, 0 * images), 8)(images)[0].isfinite().all()


@pytest.mark.parametrize("side", [1, 3, 7])
def test_a_rounded_kernel_keeps_its_sum(side):
    weights = 20 * torch.randn(30, 20, side, side)
    whole = rounded(weights)
    assert torch.equal(whole, whole.round()) and (whole - weights).abs().max() < 1
    assert (whole - weights).sum(dim=(2, 3)).abs().max() < 0.501


def test_a_short_job_stays_in_torch_and_a_long_one_does_not(eager_engines, monkeypatch):
    monkeypatch.setattr(fastest, "_SET_UP_FLOPS", 2e7)  # about 35 of these pictures, on a thread
    monkeypatch.setattr("torch.get_num_threads", lambda: 1)
    used = []
    for expected, batches in ((64, 2), (640, 2), (0, 6)):
        run = Fastest(network(), relative_error)
        run.expect(expected)
        for _ in range(batches):
            run(pictures(32))
        used.append(run.used)
    assert used[:2] == [{"torch fp32": 64}, {"OpenVINO int8": 64}]
    assert used[2] == {"torch fp32": 96, "OpenVINO int8": 96}


def test_int8_gives_way_while_the_footage_is_unlike_its_calibration(eager_engines, monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 1)
    run = Fastest(own := network(), relative_error)
    run.expect(10_000)
    run(pictures(64))
    assert run.used == {"OpenVINO int8": 64}
    with torch.no_grad():
        glaring = 50 * pictures(64)
        assert relative_error(own(glaring), run(glaring)) < 1e-5
    for _ in range(15):
        run(pictures(64))
    assert run.used["OpenVINO int8"] > 128


def test_a_trace_that_misses_a_branch_is_not_used(eager_engines):
    conv = nn.Conv2d(3, 3, 3)
    own = Traceable(
        conv, lambda x: (torch.stack([conv(i) if i[0, 0, 0] > 0 else -conv(i) for i in x]),)
    )
    run, images = Fastest(own, lambda *_: 0), pictures(32)
    run.expect(10_000)
    with torch.no_grad():
        torch.testing.assert_close(run(images), own(images))
    assert run.used == {"torch fp32": 32}


def test_a_layer_that_onnx_lacks_keeps_the_model_in_torch(eager_engines, capfd):
    run = Fastest(Traceable(nn.Identity(), lambda x: (torch.fft.fft2(x).abs(),)), relative_error)
    run.expect(10_000)
    run(pictures(32))
    assert run.used == {"torch fp32": 32} and capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("setting", "used"), [("FP32", "OpenVINO fp32"), ("torch", "torch")])
def test_the_environment_can_rule_engines_out(setting, used, eager_engines, monkeypatch):
    monkeypatch.setenv("MMPOSE_SFDA_ENGINE", setting)
    run = Fastest(network(), relative_error)
    run.expect(10_000)
    run(pictures(32))
    assert run.used == {used: 32}
    monkeypatch.setenv("MMPOSE_SFDA_ENGINE", "fast")
    with pytest.raises(InputError, match="MMPOSE_SFDA_ENGINE"):
        Fastest(network(), relative_error)


def test_importing_openvino_starts_no_telemetry(tmp_path):
    # A stand-in for the telemetry package, which could send nothing, fails if it is imported.
    (tmp_path / "openvino_telemetry.py").write_text("raise SystemExit('telemetry')")
    code = "import runpy, sys; runpy.run_path(sys.argv[1])['import_openvino']().Core()"
    file = sys.modules["mmpose_sfda.compat.openvino"].__file__
    env = os.environ | dict(PYTHONPATH=os.pathsep.join([str(tmp_path), *sys.path]))
    ours, plain = (
        subprocess.run([sys.executable, "-c", each, file], env=env, capture_output=True, text=True)
        for each in (code, "import openvino")
    )
    assert (ours.stderr, plain.stderr) == ("", "telemetry\n")


def test_prefetching_keeps_order_stays_near_and_stops_with_its_caller():
    made, threads = [], threading.active_count()

    def items():
        try:
            for number in itertools.count():
                made.append(number)
                yield number
        finally:
            made.append("closed")

    ahead = prefetched(items(), 3)
    assert list(itertools.islice(ahead, 10)) == list(range(10))
    ahead.close()
    assert made[-1] == "closed" and len(made) <= 14 and threading.active_count() == threads
    failing = prefetched((1 // n for n in (1, 0)), 3)
    assert next(failing) == 1
    with pytest.raises(ZeroDivisionError):
        next(failing)
