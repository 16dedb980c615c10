"""Faults in a take's clock that its files show."""

from collections.abc import Iterator, Mapping

from mmpose_sfda.evaluation.rigs.diagnosis import Fault
from mmpose_sfda.io.takes import Pictures, Take


def count_faults(take: Take) -> Iterator[Fault]:
    """Cameras that have other frames than the rest."""
    counts = {name: len(source.numbers) for name, source in zip(take.names, take.sources)}
    if len(set(counts.values())) > 1 and len(set(take.offsets)) == 1:
        listed = ", ".join(f"{name} has {count}" for name, count in counts.items())
        message = (
            f"The frame counts disagree: {listed}. If the cameras did not start together, give "
            "--offset."
        )
        yield Fault("frames", take.names, message)
    starts = {name: source.numbers.start for name, source in zip(take.names, take.sources)}
    if len(set(starts.values())) > 1 and len(set(take.offsets)) == 1:
        listed = ", ".join(f"{name} at {start}" for name, start in starts.items())
        message = (
            f"The files' numbers start apart: {listed}. Equal numbers count as one moment, unless "
            "you give --offset."
        )
        yield Fault("frames", take.names, message)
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
