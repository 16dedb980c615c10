"""Faults in a take's clock that its files show."""

from collections.abc import Iterator, Mapping

from mmpose_sfda.io.takes import Pictures, Take
from mmpose_sfda.rig.diagnosis.diagnosis import Fault

_COUNTS = "The frame counts disagree: {}. If the cameras did not start together, give --offset."
_STARTS = (
    "The files' numbers start apart: {}. Equal numbers count as one moment, unless you give "
    "--offset."
)


def count_faults(take: Take) -> Iterator[Fault]:
    """Cameras that have other frames than the rest."""
    numbers = [source.numbers for source in take.sources]
    for values, verb, message in [
        ([len(each) for each in numbers], "has", _COUNTS),
        ([each.start for each in numbers], "at", _STARTS),
    ]:
        if len(set(values)) > 1 and len(set(take.offsets)) == 1:
            listed = ", ".join(f"{name} {verb} {value}" for name, value in zip(take.names, values))
            yield Fault("frames", take.names, message.format(listed))
    for name, source in zip(take.names, take.sources):
        if source.missing:
            yield Fault(
                "frames",
                (name,),
                f"Camera {name} has no file for {source.missing} frame(s). They count as empty.",
            )


def rate_faults(pictures: Mapping[str, Pictures]) -> Iterator[Fault]:
    """Videos that drift apart by more than a frame."""
    longest = max((each.frames for each in pictures.values()), default=0)
    rates = {name: each.fps for name, each in pictures.items() if each.fps}
    if rates and (max(rates.values()) / min(rates.values()) - 1) * longest > 1:
        listed = ", ".join(f"{name} has {rate:.5g}" for name, rate in rates.items())
        message = (
            f"The frame rates disagree, so the views drift apart: {listed}. Convert the videos to "
            "one rate."
        )
        yield Fault("rate", tuple(rates), message)
