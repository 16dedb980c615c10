"""What each command prints when it is done, from its result and its options."""

import os
import shlex
from collections.abc import Iterator
from typing import Any

from mmpose_sfda_cli.first_model import suggest_message, train_message

_MOST_LISTED = 5
_ROUGH_DEGREES = 1.0


def _demo(result: dict[str, Any], _: dict[str, Any]) -> Iterator[str]:
    yield f"PCK@0.05 on the source domain: {result['source']:.1f}"
    yield f"PCK@0.05 on the target domain: {_before_and_after(result['before'], result['after'])}"
    yield f"Picture: {result['picture']}"


def _before_and_after(before: float, after: float) -> str:
    return f"{before:.1f} before, {after:.1f} after ({after - before:+.1f})"


def _export(result: tuple[Any, Any], _: dict[str, Any]) -> Iterator[str]:
    yield "Wrote {} and {}".format(*result)


def _predict(result: dict[str, Any], options: dict[str, Any]) -> Iterator[str]:
    if skipped := list(result["skipped"].values()):
        yield f"Left out {len(skipped)} file(s), whole or in part, which summary.json lists:"
        yield from (f"  {cause}" for cause in skipped[:_MOST_LISTED])
    if videos := list(result["videos"].values()):
        counts = (
            sum(v.get("tracks", 0) for v in videos),
            sum(len(v.get("cuts", ())) for v in videos),
        )
        if counts[0]:  # a run of an earlier release has none
            yield "{} track(s) and {} cut(s) in {} video(s)".format(*counts, len(videos))
    yield "Time: " + ", ".join(f"{name} {value:.0f} s" for name, value in result["seconds"].items())
    yield (
        f"{result['instances']} poses, with boxes from {' and '.join(result['boxes'])}: "
        f"{os.path.join(options['out'], 'predictions.json')}"
    )


def _adapt(result: dict[str, Any], options: dict[str, Any]) -> Iterator[str]:
    yield from _predict(result, options)
    yield f"Model: {os.path.join(options['out'], 'adapted.pth')}, with config.py beside it"
    yield f"To use it, give `predict` the option --model {shlex.quote(options['out'])}"
    yield f"Report: {os.path.join(options['out'], 'report.html')}"
    if val := result["val"]:
        count = sum(each is not None for each in val["after"]["keypoints"])
        change = _before_and_after(val["before"]["pck"], val["after"]["pck"])
        yield f"PCK@0.05 over {count} keypoint(s): {change}"
    yield from result.get("notes", ())
    yield result["verdict"]


def _cameras(result: dict[str, Any]) -> Iterator[str]:
    if any(camera["share"] is not None for camera in result["cameras"].values()):
        yield (
            "Median reprojection error, and the share of the bodies that each camera has a part in:"
        )
        for name, camera in result["cameras"].items():
            error = "none" if camera["error"] is None else f"{camera['error']:.1f} px"
            yield f"  {name}: {error}, {camera['share']:.0%}"


def _faults(result: dict[str, Any]) -> Iterator[str]:
    return (f"warning: {fault['message']}" for fault in result["faults"])


def _rig_calibrate(result: dict[str, Any], _: dict[str, Any]) -> Iterator[str]:
    yield f"From {result['bodies']} bodies, with standard errors:"
    for name, camera in result["cameras"].items():
        yield (
            "  {}: focal length {focal:.0f} px ± {focal_error:.1%}, direction "
            "± {rotation_error:.2f}°, position ± {position_error:.1f} mm, median error "
            "{error:.1f} px"
        ).format(name, **camera)
    if unsure := [name for name, camera in result["cameras"].items() if not camera["confirmed"]]:
        yield f"The bodies move too little to confirm the timing of {', '.join(unsure)}."
    if max(camera["rotation_error"] for camera in result["cameras"].values()) > _ROUGH_DEGREES:
        yield "This is a rough calibration. More walking about, or --intrinsics, would sharpen it."
    yield from result["world"]
    yield f"Picture: {result['picture']}"
    yield f"Calibration: {result['calibration']}"


def _rig_check(result: dict[str, Any], _: dict[str, Any]) -> Iterator[str]:
    if room := result["room"]:
        sides, centre = ([value / 1000 for value in room[key]] for key in ("size", "center"))
        yield "Room: {:.3g} x {:.3g} x {:.3g} m, round ({:.3g}, {:.3g}, {:.3g})".format(
            *sides, *centre
        )
    yield from _cameras(result)
    yield f"Picture: {result['picture']}"
    yield from _faults(result)
    if not result["poses"]:
        yield (
            "With no 2D poses, the views were not compared. Give an input with poses, or --pose2d."
        )
    if result["passed"]:
        yield "The rig passes." if result["poses"] else "The calibration is plausible."


def _rig_train(result: dict[str, Any], options: dict[str, Any]) -> Iterator[str]:
    yield from _cameras(result)
    yield f"Trained for {result['steps']} steps, with {result['poses']} of the rig's own poses."
    yield f"To use it, give `rig predict` the option --model {shlex.quote(options['out'])}"


def _rig_predict(result: dict[str, Any], options: dict[str, Any]) -> Iterator[str]:
    yield from _cameras(result)
    yield f"{result['poses']} poses of {result['people']} bodies in {result['frames']} frames"
    yield f"In {options['out']}: {', '.join(result['files'][: 2 * _MOST_LISTED])}"
    if not result["fps"]:
        yield "TRC and C3D files need the frame rate. For them, give --fps."
    yield from [f"Nobody was found. {result['empty']}"] if result["empty"] else _faults(result)


MESSAGES: dict[str, Any] = dict(
    demo=_demo,
    export=_export,
    predict=_predict,
    adapt=_adapt,
    train=train_message,
    suggest=suggest_message,
    rig_calibrate=_rig_calibrate,
    rig_check=_rig_check,
    rig_predict=_rig_predict,
    rig_train=_rig_train,
)
