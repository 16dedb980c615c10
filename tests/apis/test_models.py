"""`--model`: MMPose's names, their downloads from a server on this machine, and our folders."""

import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import cv2
import pytest
import torch
from mmengine.infer import BaseInferencer
from mmengine.registry import DefaultScope
from mmpose.registry import MODELS

from mmpose_sfda.apis import adapt, predict
from mmpose_sfda.apis.models import choose_model
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.compat.shipped import MMPOSE_FILES
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.model_zoo import released_model
from mmpose_sfda.io.source_config import read_config
from mmpose_sfda_cli.main import main
from tests.discs import RED, frame, save


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves `files` by name. Whatever the address, a download goes to this server alone."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            made.asked.append(name := self.path[1:])
            self.send_response(200 if name in made.files else 404)
            self.send_header("Content-Length", str(len(body := made.files.get(name, b""))))
            self.end_headers()
            self.wfile.write(body[: made.cut])

        def log_message(self, *_):
            pass

    made, download = HTTPServer(("127.0.0.1", 0), Handler), torch.hub.download_url_to_file
    made.files, made.asked, made.cut = {}, [], None
    address = f"http://127.0.0.1:{made.server_port}/"
    monkeypatch.setattr(
        torch.hub, "download_url_to_file", lambda url, to: download(address + Path(url).name, to)
    )
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=made.serve_forever, args=[0.01], daemon=True).start()
    yield made
    made.shutdown()
    made.server_close()


def weights_of(config, scope):
    with DefaultScope.overwrite_default_scope(scope):
        state = MODELS.build(read_config(config).model).state_dict()
    torch.save(dict(state_dict=state), file := io.BytesIO())
    return file.getvalue()


def test_a_name_means_what_it_means_to_mmpose():
    listed = list(BaseInferencer._get_models_from_metafile(str(MMPOSE_FILES)))
    for name in ("human", "body26", "wholebody", "face", "animal", "rtmo"):
        theirs = next(each for each in listed if name in each.get("Alias", ()))
        config, weights = released_model(name.upper())
        assert theirs["Config"].endswith(config.partition("::")[2]) and weights == theirs["Weights"]
    assert released_model(listed[9]["Name"])[1] == listed[9]["Weights"]
    assert choose_model(None, None, "animal").usual_boxes["classes"] == list(range(15, 24))


def test_a_named_model_and_its_detector_are_downloaded_once(server, tmp_path, capsys):
    choice = choose_model(None, None, "hand")
    detector = choice.usual_boxes["detector"]
    server.files[Path(choice.checkpoint).name] = weights_of(choice.config, "mmpose")
    cv2.imwrite(tmp_path / "a.png", frame())
    command = ["predict", "--model", "hand", str(tmp_path / "a.png"), "--min-score", "0.6"]
    with pytest.raises(SystemExit) as stop:
        main([*command, "--out", str(tmp_path / "out")])
    said = capsys.readouterr().err + str(stop.value)
    place = tmp_path / "torch/hub/checkpoints" / Path(detector[1]).name
    assert (
        "100%" in said and f"{detector[1]} (HTTP Error 404: Not Found). Save it as {place}" in said
    )
    place.write_bytes(weights_of(detector[0], "mmdet"))
    with pytest.raises(InputError, match=r"No box from the detector .*rtmdet_nano.*hand"):
        predict(model="hand", inputs=tmp_path / "a.png", out=tmp_path / "out", min_score=1)
    assert len(server.asked) == 2


def test_a_download_that_is_cut_off_is_not_kept(server, plain_model):
    server.files["a.pth"], server.cut = plain_model[1].read_bytes(), 5000
    with pytest.raises(InputError, match=r"Could not download .*damaged.*Save it as"):
        load_checkpoint("https://models.invalid/a.pth")
    server.cut = None
    assert "state_dict" in load_checkpoint("https://models.invalid/a.pth")


def test_an_adapted_folder_finds_boxes_as_its_run_did(plain_model, tmp_path):
    clip = save(tmp_path / "a.mp4", [frame(((50 + n, 60), RED)) for n in range(6)])
    first = dict(first_box="40,50,20,20", recipe="mean-teacher", iters=1)
    adapt(model=plain_model[0].parent, inputs=clip, out=tmp_path / "run", **first)
    main(
        [
            "predict",
            str(clip),
            "--model",
            str(tmp_path / "run"),
            "--min-score=0",
            f"--out={tmp_path}/out",
        ]
    )
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["boxes"] == ["following each pose"] and summary["instances"]


def test_a_wrong_model_is_explained(plain_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("human").mkdir()
    assert choose_model(None, None, "human").checkpoint.startswith("https://")
    for arguments, cause in [
        ((None, None, "humans"), "Did you mean human"),
        ((None, None, "runs/a"), "does not exist"),
        ((None, None, "./human"), "holds no config.py"),
        ((None, None, plain_model[1]), "not the file"),
        ((*plain_model, "human"), "either"),
        ((plain_model[0], None, None), "either"),
    ]:
        with pytest.raises(InputError, match=cause):
            choose_model(*arguments)
