"""A torch network as ONNX, and compiled for the CPU by OpenVINO."""

import contextlib
import functools
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn

from mmpose_sfda.compat.openvino import import_openvino

_OPSET = 17
_PATIENCE = 32  # calls in a row that suit another number of streams, before it is changed

type Outputs = tuple[Tensor, ...]  # each has a row for each image
type Engine = Callable[[Tensor], Outputs]  # of (B, 3, H, W) images


class Traceable(nn.Module):
    """A function of images, with the `network` whose weights it uses."""

    def __init__(self, network: nn.Module, function: Engine) -> None:
        super().__init__()
        self.network, self.function = network, function
        self.eval()

    def forward(self, images: Tensor) -> Outputs:
        return self.function(images)


def _transposed(graph: Any, matrices: Any) -> Any:
    *others, rows, columns = range(matrices.type().dim())
    return graph.op("Transpose", matrices, perm_i=[*others, columns, rows])


@contextlib.contextmanager
def _exporter() -> Iterator[None]:
    """Teaches torch's exporter `Tensor.mT`, and keeps it from printing a graph that fails."""
    torch._C._jit_set_onnx_log_enabled(False)
    torch.onnx.register_custom_op_symbolic("aten::mT", _transposed, _OPSET)
    try:
        with (
            mock.patch.object(torch._C, "_jit_set_onnx_log_enabled"),
            warnings.catch_warnings(action="ignore"),
        ):
            yield
    finally:
        torch.onnx.unregister_custom_op_symbolic("aten::mT", _OPSET)


def to_onnx(network: nn.Module, example: Tensor, outputs: Sequence[str] = ()) -> bytes:
    """The ONNX file of `network` for a batch of the shape of `example`, with named `outputs`.

    It traces, which takes 0.3 s where torch's newer exporter takes many seconds. A trace follows
    one path through the code, so compare it with `network` on other images.
    """
    with _exporter(), torch.inference_mode(False), torch.no_grad():
        torch.onnx.export(
            network,
            (example.clone(),),
            file := io.BytesIO(),  # type: ignore[arg-type]
            input_names=["input"],
            output_names=list(outputs),
            opset_version=_OPSET,
            dynamo=False,
        )
    return file.getvalue()


@functools.cache
def _core() -> Any:
    return import_openvino().Core()


def read_onnx(contents: bytes) -> Any:
    """OpenVINO's model of an ONNX file."""
    return _core().read_model(contents)


def to_openvino(network: nn.Module, example: Tensor) -> Any:
    """OpenVINO's model of `network`, for one image like `example` with its channels last."""
    turned = Traceable(network, lambda images: network(images.permute(0, 3, 1, 2)))
    return read_onnx(to_onnx(turned, example[:1].permute(0, 2, 3, 1).contiguous()))


class Compiled:
    """Runs a model of `to_openvino` on as many threads as torch has.

    Args:
        batch: How many images usually come at once. Threads are better spent on an image each
            than on sharing one.
        channels_last: Whether the model takes them so.
    """

    def __init__(self, model: Any, batch: int, channels_last: bool = True) -> None:
        self._axes = (0, 2, 3, 1) if channels_last else (0, 1, 2, 3)
        self._model, self._threads = model, torch.get_num_threads()
        self._compile(self._streams_for(batch))

    def _streams_for(self, batch: int) -> int:
        return self._threads if 2 * batch > self._threads else 1

    def _compile(self, streams: int) -> None:
        self._streams, self._misfits = streams, 0
        settings = dict(
            INFERENCE_NUM_THREADS=self._threads,
            NUM_STREAMS=streams,
            INFERENCE_PRECISION_HINT="f32",  # or it would choose bf16 or fp16 unchecked
            ENABLE_CPU_PINNING=False,  # or two processes would take the same cores
            ENABLE_HYPER_THREADING=True,
        )
        compiled = _core().compile_model(self._model, "CPU", settings)
        # Two for each stream, so that none waits for Python.
        self._requests = [compiled.create_infer_request() for _ in range(2 * streams)]

    def __call__(self, images: Tensor) -> Outputs:
        """The outputs for (B, 3, H, W) images."""
        streams = self._streams_for(len(images))
        self._misfits = 0 if streams == self._streams else self._misfits + 1
        if self._misfits > _PATIENCE:
            self._compile(streams)
        pixels, rows, count = images.permute(self._axes).numpy(), [], len(self._requests)
        try:
            for index in range(len(pixels) + count):
                request = self._requests[index % count]
                if index >= count:
                    request.wait()
                    rows.append([each.data.copy() for each in request.output_tensors])
                if index < len(pixels):
                    request.get_input_tensor().data[0] = pixels[index]
                    request.start_async()
        finally:  # an interrupt must leave no request busy
            for request in self._requests:
                request.wait()
        return tuple(torch.from_numpy(np.concatenate(column)) for column in zip(*rows))
