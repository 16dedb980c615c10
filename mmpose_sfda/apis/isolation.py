"""Puts back the process-wide settings that mmengine and torch change in a run."""

import contextlib
import multiprocessing
import random
import warnings
from collections.abc import Iterator
from unittest import mock

import cv2
import numpy as np
import torch
from mmengine.logging import MessageHub, MMLogger
from mmengine.registry import DefaultScope
from mmengine.visualization import Visualizer
from mmpose.visualization import PoseLocalVisualizer

from mmpose_sfda.compat.loading import safe_loading
from mmpose_sfda.engine.allocator import reusing_freed_memory


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Decorates each public function, so that its caller's other code behaves as before.

    That covers the random generators, OpenCV's threads, the way that processes start, cuDNN's
    tuning, the allocator, and mmengine's current scope, logger, message hub and visualizer.
    """
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.enter_context(torch.random.fork_rng(range(torch.cuda.device_count())))
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        method = multiprocessing.get_start_method(allow_none=True)
        stack.callback(multiprocessing.set_start_method, method, force=True)
        stack.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        for kind in (DefaultScope, MMLogger, MessageHub, Visualizer, PoseLocalVisualizer):
            stack.enter_context(
                mock.patch.object(kind, "_instance_dict", kind._instance_dict.copy())
            )
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Multi-processing start method")  # it is put back
        stack.enter_context(safe_loading())
        stack.enter_context(reusing_freed_memory())
        yield
