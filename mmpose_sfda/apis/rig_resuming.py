"""What `rig train --resume` compares, to tell whether a command repeats the run's first one."""

import itertools
from dataclasses import fields
from pathlib import Path
from typing import Any

from mmpose_sfda.apis.rig_cameras import Recording
from mmpose_sfda.apis.rig_loading import RigOptions, footage_stamps
from mmpose_sfda.apis.run_folder import fingerprint, skew_record
from mmpose_sfda.apis.running import Length
from mmpose_sfda.io.footage import walk
from mmpose_sfda.io.index_cache import stamp
from mmpose_sfda.io.rig_layouts import named_layout


def fingerprints(
    recording: Recording, options: RigOptions, length: Length, seed: int
) -> dict[str, str]:
    """Of what the run depends on, and not of how the options were spelled."""
    rig, files = recording.rig, {}
    for name, poses in recording.poses.items():
        origin = poses.origin.resolve()
        own = [p for p in walk(origin) if p.suffix.lower() == ".json"] if origin.is_dir() else []
        files[name] = stamp(own or [origin])
    offsets = sorted((name, int(n)) for name, n in dict(options.offsets or {}).items() if n)
    clocks = [sorted(recording.stored.items())] if recording.stored else []
    return {
        "the calibration": fingerprint(list(rig.names), rig.cameras.identity, *clocks),
        **skew_record(rig.cameras),
        "the input": fingerprint(sorted((files or footage_stamps(recording)).items())),
        "the options": fingerprint(
            offsets,
            options.fps and float(options.fps),
            options.keypoints and named_layout(options.keypoints).keypoints,
        ),
        "the 2D model or its boxes": options.model_fingerprint(),
        "the length or seed": fingerprint(length, int(seed)),
    }


def _spellings(name: str, value: Any) -> set[str]:
    """The text of an option as it was given, and as the command line or Python would give it."""
    forms = [value]
    if value is None:
        pass
    elif name in ("fps", "min_score"):
        forms += [float(value), int(value) if value == int(value) else value]
    elif name in ("offsets", "cameras"):
        plain = {k: str(v) if isinstance(v, Path) else v for k, v in dict(value).items()}
        forms += [plain, list(plain.items())]
    elif isinstance(value, list | tuple):
        items = [str(each) if isinstance(each, Path) else each for each in value]
        forms += [items, tuple(items)]
    return set(map(str, forms))


def version_1_fingerprints(
    calibration: str | Path,
    source: str | Path | None,
    options: RigOptions,
    length: Length,
    seed: int,
) -> list[dict[str, str]]:
    """Every record that this command could have left in a version-1 `inputs.json`.

    That held the text of the options that were given, so one at its default may be in it or not.
    """
    choices = []
    for option in sorted(fields(options), key=lambda each: each.name):
        if option.name != "device":
            value = getattr(options, option.name)
            given = [{option.name: text} for text in _spellings(option.name, value)]
            choices.append([*given, {}] if value == option.default else given)
    rest = {
        "the calibration": fingerprint(calibration),
        "the input": fingerprint([source and str(Path(source).expanduser().resolve())]),
        "the length or seed": fingerprint(length, seed),
    }
    return [
        rest | {"the options": fingerprint({k: v for each in chosen for k, v in each.items()})}
        for chosen in itertools.product(*choices)
    ]
