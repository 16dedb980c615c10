"""Trains in forked children that die by SIGKILL, each resuming the last. Prints what it saw."""

import gc
import itertools
import json
import os
import random
import resource
import signal
import sys
import threading
import time
from pathlib import Path

from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.io.weights import last_checkpoint
from tests.tiny import Tiny, Watch

KILLS, STEPS = 21, 70
OPTIONS = {
    "train_cfg.max_iters": STEPS,
    "default_hooks.checkpoint.interval": 1,
    "default_hooks.checkpoint.max_keep_ckpts": 1,
    "resume": True,
}


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def at_any_time(share, step_seconds, size):
    threading.Timer(2 * share * step_seconds, die).start()


def within_a_write(share, step_seconds, size):
    signal.signal(signal.SIGXFSZ, die)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(size * (0.05 + 0.9 * share)),) * 2)


def between_file_operations(share, step_seconds, size):
    count = itertools.count()

    def hook(event, arguments):
        ours = event in ("open", "os.rename", "os.remove") and sys.argv[2] in str(arguments[0])
        if ours and next(count) == int(9 * share):
            die()

    sys.addaudithook(hook)


def train(folder, kill=None, share=0.0):
    """The exit status of a child, and the steps that it began. It may die from its second on."""
    reader, writer = os.pipe()
    if child := os.fork():
        os.close(writer)
        with open(reader) as steps:
            return [int(step) for step in steps], os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    times = []

    def look(runner, _):
        os.write(writer, b"%d\n" % runner.iter)
        times.append(time.perf_counter())
        if kill and len(times) == 2:
            kill(share, times[1] - times[0], last_checkpoint(folder).stat().st_size)
        if kill and len(times) == 4:
            die()

    runner = Tiny(Path(sys.argv[1])).runner(folder, OPTIONS)
    runner.register_hook(Watch(look))
    runner.train()
    os._exit(0)


if __name__ == "__main__":
    root, rng, runs = Path(sys.argv[2]), random.Random(0), []
    # First and in this process, so that no child pays for what a first run imports.
    Tiny(Path(sys.argv[1])).runner(root / "unbroken", {"train_cfg.max_iters": STEPS}).train()
    gc.freeze()
    kinds = itertools.cycle([at_any_time, within_a_write, between_file_operations])
    for kind in [*itertools.islice(kinds, KILLS), None]:
        steps, status = train(root / "killed", kind, rng.random())
        saved = load_checkpoint(last_checkpoint(root / "killed"))["meta"]["iter"]
        torn = len(list((root / "killed").glob(".iter*")))
        runs.append(dict(steps=steps, status=status, saved=saved, torn=torn))
    (root / "runs.json").write_text(json.dumps(runs))
