"""A stand-in for the `python` program, which has torch and MMPose imported already.

It hands its arguments, folder, environment and streams to a server, and a fork of that runs them.
The server never imports this package, so a script must still do that, or register nothing.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import runpy
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import types
from pathlib import Path

PRELOADED = [
    "multiprocessing.spawn",  # which notes the real program, so that spawned workers start afresh
    "torch.distributed.run",
    "mmpose.apis",
    "mmpose.engine",
    "mmpose.evaluation",
    "mmpose.models",
    "mmpose.visualization",
]


@functools.cache
def forking_python(root):
    """The path of the program. Its server ends with this process."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    address, program = str(folder / "socket"), folder / "python"
    command = shlex.join([sys.executable, "-I", "-S", __file__, "ask", address])
    program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    program.chmod(0o700)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        server = subprocess.Popen(
            [sys.executable, "-P", __file__, "serve", str(listener.fileno()), program],
            env={**os.environ, "PYTHONPATH": str(root)},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
        )
    atexit.register(server.communicate)
    return program


def ask(address, *arguments):
    if int(os.environ.get("RANK", 0)):  # ranks must agree though their strings hash differently
        os.execv(sys.executable, [sys.executable, *arguments])
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [b" "], [0, 1, 2])
        server.sendall(json.dumps([arguments, os.getcwd(), dict(os.environ)]).encode() + b"\n")
        status = int(server.makefile().read())
    sys.exit(status if status >= 0 else f"Killed by signal {-status}.")


def supervise(client):
    """Returns in a child. Its parent reports how that ended, or kills it if the client has gone."""
    if child := os.fork():
        threading.Thread(target=lambda: client.recv(1) or os.kill(child, signal.SIGKILL)).start()
        try:
            client.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        finally:
            os._exit(0)


def next_request(listener):
    """Returns a client's arguments in a new process, which has that client's surroundings."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as client:
            if os.fork():
                continue
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for number, stream in enumerate(socket.recv_fds(client, 1, 3)[1]):
                os.dup2(stream, number)
                os.close(stream)
            arguments, folder, environment = json.loads(client.makefile().readline())
            supervise(client)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        return arguments
    os._exit(0)


def run(first, *others):
    """What Python does with these arguments."""
    if first == "-u":
        run(*others)
    elif first == "-c":
        sys.argv, sys.path[:0] = [first, *others[1:]], [""]
        sys.modules["__main__"] = main = types.ModuleType("__main__")
        exec(others[0], vars(main))
    elif first == "-m":
        sys.argv, sys.path[:0] = list(others), [os.getcwd()]
        runpy.run_module(others[0], run_name="__main__", alter_sys=True)
    else:
        sys.argv, sys.path[:0] = [first, *others], [str(Path(first).resolve().parent)]
        runpy.run_path(first, run_name="__main__")


def serve(descriptor, program):
    from mmpose_sfda_cli.process import quick_exit

    with quick_exit():
        gc.disable()
        for name in PRELOADED:
            importlib.import_module(name)
        gc.freeze()
        atexit.register(gc.unfreeze)  # or triton's bindings would report leaks
        gc.enable()
        arguments = next_request(socket.socket(fileno=int(descriptor)))
        sys.modules["numpy"].random.seed()
        sys.modules["torch"].seed()
        sys.executable = program  # for torchrun, and tools that start scripts
        run(*arguments)


if __name__ == "__main__":
    dict(ask=ask, serve=serve)[sys.argv[1]](*sys.argv[2:])
