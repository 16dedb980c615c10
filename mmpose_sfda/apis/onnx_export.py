"""A top-down model as an ONNX file with RTMPose's inputs and outputs, which rtmlib loads."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mmpose_sfda.adaptation.adapters import SimCCAdapter
from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.engine.compiled import Compiled, Outputs, Traceable, read_onnx, to_onnx
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import atomic, write_json
from mmpose_sfda.io.results import new_folder

# rtmlib applies these to blue, green and red, in that order, and takes two bins for a pixel.
_MEAN, _STD, _SPLIT = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375), 2
_OUTPUTS = ("simcc_x", "simcc_y")


def _as_rtmpose(model: Predictor) -> Traceable:
    mean, std = (torch.tensor(each).view(3, 1, 1) for each in (_MEAN, _STD))

    def outputs(inputs: Tensor) -> Outputs:
        output, adapter = model.output(inputs * std + mean, model.outputs_in_torch), model.adapter
        if isinstance(adapter, SimCCAdapter) and adapter.split == _SPLIT:
            return tuple(output.split(adapter.bins, -1))
        # Any other head is decoded here, and gives a peak of its score's height at each keypoint.
        found, peaks = adapter.decode(output), []
        for axis, side in enumerate(adapter.input_size):
            place = (_SPLIT * found.xy[..., axis, None]).clamp(0, _SPLIT * side - 1).round()
            shape = (-((torch.arange(_SPLIT * side) - place) ** 2) / 50).exp()
            peaks.append(shape * (found.score[..., None] + adapter.score_offset))
        return tuple(peaks)

    return Traceable(model.network, outputs)


@torch.no_grad()
def _checked_onnx(model: Predictor) -> bytes:
    """Traced on one picture, and compared with torch on another."""
    noise = torch.randn(2, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    example, other = F.interpolate(noise, model.adapter.input_size[::-1], mode="bilinear").split(1)
    network = _as_rtmpose(model)
    cure = "Export it without --onnx, and use it through `predict` or MMPose."
    try:
        contents = to_onnx(network, example, _OUTPUTS)
        found = Compiled(read_onnx(contents), 1, channels_last=False)(other)
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"The model does not fit ONNX: {cause.rstrip('.')}. {cure}") from error
    for exact, own in zip(network(other), found):
        errors = (exact - own).norm(dim=-1) / exact.norm(dim=-1).clamp(min=1e-12)
        if not errors.median() < 0.01:  # a keypoint between two bins may fall in either
            raise InputError(f"The model gives other poses in ONNX. {cure}")
    return contents


def write_onnx(model: Predictor, out: str | Path) -> tuple[Path, Path]:
    """Write `model.json` and `model.onnx` into the new folder `out`, and return their paths."""
    contents, (width, height) = _checked_onnx(model), model.adapter.input_size
    padding = model.cropper().side(np.array([0.0, 0, width, height])) / max(width, height)
    facts = dict(input_size=[width, height], channels="BGR", mean=_MEAN, std=_STD)
    folder = new_folder(out)
    with atomic(folder / "model.onnx") as scratch:  # so that a failure leaves neither file
        scratch.write_bytes(contents)
        write_json(
            folder / "model.json",
            dict(**model.layout, **facts, box_padding=round(padding, 4), simcc_split_ratio=_SPLIT),
        )
    return folder / "model.json", folder / "model.onnx"
