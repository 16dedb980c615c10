"""A keypoint layout: names, and the links that draw them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from mmpose_sfda.skeletons.names import mirror_order, sides

_SIDES = {"left": [0, 200, 80], "right": [255, 128, 0]}
_MIDDLE = [51, 153, 255]


@dataclass(frozen=True)
class Layout:
    """A skeleton's keypoint names and links. Left and right twins swap in a mirror."""

    name: str
    keypoints: tuple[str, ...]
    links: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, name: str, keypoints: str, chains: str) -> Layout:
        """From names split by spaces, and chains of them such as `hip-knee-ankle`.

        A `*` stands for `left`, then `right`.
        """

        def both_sides(text: str) -> list[str]:
            words = (word.replace("*", side) for word in text.split() for side in _SIDES)
            return list(dict.fromkeys(words))

        paths = [chain.split("-") for chain in both_sides(chains)]
        links = dict.fromkeys(link for path in paths for link in pairwise(path))
        return cls(name, tuple(both_sides(keypoints)), tuple(links))

    @classmethod
    def listed(cls, keypoints: Sequence[str], links: Iterable[Sequence[int]] = ()) -> Layout:
        """From names, and links by index."""
        return cls(
            "listed", tuple(keypoints), tuple((keypoints[a], keypoints[b]) for a, b in links)
        )

    @classmethod
    def numbered(cls, count: int) -> Layout:
        """For keypoints whose names are unknown: `keypoint_0`, `keypoint_1` and so on."""
        return cls("numbered", tuple(f"keypoint_{n}" for n in range(count)), ())

    def extended(self, parts: Iterable[Layout]) -> Layout:
        """This layout, followed by those keypoints of `parts` that it lacks."""
        every = [self, *parts]
        return Layout(
            self.name,
            (
                *self.keypoints,
                *dict.fromkeys(
                    name for part in every for name in part.keypoints if name not in self.keypoints
                ),
            ),
            tuple(dict.fromkeys(link for part in every for link in part.links)),
        )

    def __post_init__(self) -> None:
        if unknown := {end for link in self.links for end in link} - set(self.keypoints):
            raise ValueError(f"The links of {self.name} name unknown keypoints: {sorted(unknown)}")

    def __deepcopy__(self, memo: Any) -> Layout:
        return self  # mmengine copies every sample's metainfo, at each step

    def indices(self, names: tuple[str, ...]) -> list[int]:
        """Where each of `names` stands in this layout."""
        return [self.keypoints.index(name) for name in names]

    def metainfo(self, mirror: bool = True) -> dict[str, Any]:
        """The layout as MMPose's `metainfo`. The OKS sigmas are a placeholder 0.07.

        Args:
            mirror: If false, no keypoint swaps with another, so that no picture is flipped.
        """
        keypoints, twins = {}, mirror_order(self.keypoints)
        for index, (name, side) in enumerate(zip(self.keypoints, sides(self.keypoints))):
            swap = self.keypoints[twins[index]] if mirror and twins[index] != index else ""
            color = _SIDES.get(side, _MIDDLE)
            keypoints[index] = dict(name=name, id=index, color=color, type="", swap=swap)
        colors = {info["name"]: info["color"] for info in keypoints.values()}
        return dict(
            dataset_name=self.name,
            keypoint_info=keypoints,
            skeleton_info={
                index: dict(link=link, id=index, color=colors[link[1]])
                for index, link in enumerate(self.links)
            },
            joint_weights=[1.0] * len(keypoints),
            sigmas=[0.07] * len(keypoints),
        )
