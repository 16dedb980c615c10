"""Trains, adapts, exports and predicts in a few steps, with the installed package."""

import json
import subprocess
import sys
from pathlib import Path

from mmpose_sfda.apis import demo

demo("demo", images=80, options={"train_cfg.max_iters": 20})
command = [Path(sys.executable).with_name("mmpose-sfda"), "predict", "demo/model/config.py"]
command += ["demo/model/adapted.pth", "demo/data/target/val.json", "--out", "poses"]
done = subprocess.run(command, check=True, capture_output=True, text=True)
assert not done.stderr, done.stderr
assert len(json.loads(Path("poses/predictions.json").read_text())) == 20
print(f"The short job passed on Python {sys.version.split()[0]}.")
