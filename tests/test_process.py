import subprocess
import sys

from tests.tiny import ROOT

CODE = """
import atexit, sys, threading
from mmpose_sfda_cli.process import quick_exit
class Slow:
    def __del__(self, write=sys.stdout.write):
        write("taken apart")
with quick_exit():
    slow, file = Slow(), open(sys.argv[1], "w")
    threading.Timer(0.1, file.write, ["thread "]).start()
    atexit.register(file.write, "handler")
    print("done")
    if sys.argv[2] == "fail":
        sys.exit(3)
"""


def test_a_quick_exit_loses_nothing_and_hides_no_failure(tmp_path):
    for how, expected in dict(succeed=(0, "done\n"), fail=(3, "done\ntaken apart")).items():
        command = [sys.executable, "-c", CODE, tmp_path / how, how]
        done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
        assert (done.returncode, done.stdout) == expected
        assert (tmp_path / how).read_text() == "thread handler"
