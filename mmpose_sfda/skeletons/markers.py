"""A person's keypoints as the markers of Pose2Sim's OpenSim marker sets."""

from collections.abc import Sequence
from typing import NamedTuple

from mmpose_sfda.skeletons.names import is_human, match_names

# Each marker, the one that it hangs from, and the keypoints that stand for it, the best first.
_TRUNK = [
    ("CHip", "", "mid_hip c_hip"),
    ("Hip", "CHip", "hip pelvis root"),
    ("Neck", "Hip", "neck upper_neck head_bottom"),
    ("Nose", "Neck", "nose"),
    ("Head", "Nose", "head_top head"),
]
_SIDE = [
    ("*Eye", "Nose", "eye"),
    ("*Ear", "*Eye", "ear"),
    ("*Shoulder", "Neck", "shoulder"),
    ("*Elbow", "*Shoulder", "elbow"),
    ("*Wrist", "*Elbow", "wrist"),
    ("*Thumb", "*Wrist", "thumb2 thumb"),
    ("*Index", "*Wrist", "forefinger1 index"),
    ("*Pinky", "*Wrist", "pinky_finger1 pinky"),
    ("*Hip", "Hip", "hip"),
    ("*Knee", "*Hip", "knee"),
    ("*Ankle", "*Knee", "ankle foot"),
    ("*Heel", "*Ankle", "heel"),
    ("*BigToe", "*Heel", "big_toe foot_index"),
    ("*SmallToe", "*BigToe", "small_toe"),
]
_MARKERS = {name: (parent, words.split()) for name, parent, words in _TRUNK} | {
    name.replace("*", letter): (parent.replace("*", letter), [f"{side}_{w}" for w in words.split()])
    for letter, side in dict(L="left", R="right").items()
    for name, parent, words in _SIDE
}
# Markers that lie midway between two others, and the keypoints that make them needless.
_MIDWAY = {"Neck": ("Shoulder", {"Neck"}), "Hip": ("Hip", {"Hip", "CHip"})}


class MarkerSet(NamedTuple):
    """The markers of a layout: one for each keypoint, in its place, and then the derived ones.

    Attributes:
        names: Each marker's.
        sources: For each marker, the two keypoints that it lies midway between, or one twice.
        links: A tree over Pose2Sim's markers, as (parent, child). Parents come first.
    """

    names: list[str]
    sources: list[tuple[int, int]]
    links: list[tuple[int, int]]


def _places(keypoints: Sequence[str]) -> dict[str, int]:
    """Where each of Pose2Sim's markers stands among `keypoints`, if it does."""
    wanted = [(marker, word) for marker, (_, words) in _MARKERS.items() for word in words]
    places: dict[str, int] = {}
    for (marker, _), place in zip(wanted, match_names([word for _, word in wanted], keypoints)):
        if place is not None:
            places.setdefault(marker, place)
    return places


def marker_set(keypoints: Sequence[str]) -> MarkerSet:
    """The markers for `keypoints`. Those that Pose2Sim lacks, and an animal's, keep their names.

    Example:
        >>> marker_set(["left_shoulder", "right_shoulder", "left_wrist", "racket"]).names
        ['LShoulder', 'RShoulder', 'LWrist', 'racket', 'Neck']
    """
    names, sources = list(keypoints), [(n, n) for n in range(len(keypoints))]
    places = _places(keypoints) if is_human(keypoints) else {}
    for marker, place in places.items():
        names[place] = marker
    for marker, (part, instead) in _MIDWAY.items():
        if {f"L{part}", f"R{part}"} <= places.keys() and not instead & places.keys():
            places[marker] = len(names)
            names.append(marker)
            sources.append((places[f"L{part}"], places[f"R{part}"]))
    present, links = [marker for marker in _MARKERS if marker in places], []
    for marker in present[1:]:
        parent = _MARKERS[marker][0]
        while parent and parent not in places:
            parent = _MARKERS[parent][0]
        links.append((places[parent or present[0]], places[marker]))
    return MarkerSet(names, sources, links)
