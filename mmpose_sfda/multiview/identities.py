"""Gives each body one id for as long as it is there, also while few cameras or none see it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmpose_sfda.geometry.tracking import Course, matches
from mmpose_sfda.geometry.windows import windows
from mmpose_sfda.multiview.lasting import Moment
from mmpose_sfda.multiview.tracklets import Linked

_REACH = 0.5  # how far from its course a body may be found, as a share of its size
_DRIFT = 0.5  # and how much farther at the end of the time for which it is remembered
_STRIDE = 0.125  # and how much farther for each frame in which one camera followed it
_SHARED = 0.5  # how much nearer a body counts if all its tracklets go on
_DISAGREE = 0.1  # the mismatch from which two poses are not of one body


Roster = dict[int, np.ndarray]  # by id, the (V,) slots of each body's 2D poses in a frame, or -1


class _Claim(NamedTuple):
    """A body's claim on a free 2D pose. The least is the best."""

    age: int
    doubt: float
    body: int
    pose: int
    view: int
    slot: int


@dataclass
class _Track(Course):
    """Its course goes by the frames in which two views placed it."""

    seen: int  # the last frame in which any view showed it
    tracklets: np.ndarray  # (V,) the last of each view


def _matched(
    moment: Moment, tracks: dict[int, _Track], memory: int
) -> tuple[dict[int, int], np.ndarray]:
    """The id of each body that continues a track, and (N,) which others only repeat one.

    False poses can split a body's poses in two groups, which both stand where its track is.
    """
    now, tracklets = moment.seen.number, moment.tracklets
    far, shared = np.zeros((2, len(tracklets), len(tracks)))
    for column, track in enumerate(tracks.values()):
        far[:, column] = track.distances(now, moment.joints)
        shared[:, column] = ((tracklets == track.tracklets) & (tracklets >= 0)).sum(axis=1)
    waited = now - np.array([track.frame for track in tracks.values()])
    lost, views = np.minimum(waited / memory, 1), (moment.slots >= 0).sum(axis=1, keepdims=True)
    reach = _REACH + _DRIFT * lost + _STRIDE * (waited - 1) * (shared > 0)
    costs = far.clip(max=_REACH + _DRIFT) + 0.1 * lost - _SHARED * shared / views
    columns = matches(costs, far < reach, alone=_REACH + _DRIFT + 0.2)
    repeats = ((shared > 0) & (far < _REACH / 2))[:, list(columns.values())].any(axis=1)
    repeats[list(columns)] = False
    known = list(tracks)
    return {row: known[column] for row, column in columns.items()}, repeats


def identified(moments: Iterable[Moment], memory: int) -> Iterator[tuple[Moment, Roster]]:
    """Give the bodies of each frame their ids, by their course and by their tracklets.

    Args:
        memory: For how many frames a body that no camera shows keeps its id.
    """
    tracks: dict[int, _Track] = {}
    count = 0
    for moment in moments:
        now, tracklets = moment.seen.number, moment.tracklets
        tracks = {i: track for i, track in tracks.items() if now - track.seen <= memory}
        ids, repeats = _matched(moment, tracks, memory)
        for row in np.flatnonzero(~repeats).tolist():
            if row in ids:
                (track := tracks[ids[row]]).advance(now, moment.joints[row], memory)
                track.tracklets = np.where(tracklets[row] >= 0, tracklets[row], track.tracklets)
                track.seen = now
            else:
                tracks[count] = _Track(now, moment.joints[row], now, tracklets[row])
                ids[row], count = count, count + 1
        free = set(moment.seen.tracklets[moment.seen.steady]) - set(tracklets.flat)
        for track in tracks.values():
            if not free.isdisjoint(track.tracklets):
                track.seen = now
        yield moment.keeping(~repeats), {ids[row]: moment.slots[row] for row in sorted(ids)}


def _claims(frames: list[tuple[Moment, Roster]], reach: int) -> Iterator[list[_Claim]]:
    """For each frame in turn, the bodies that its tracklets belonged to last."""
    last: dict[int, tuple[int, int]] = {}
    for moment, roster in frames:
        seen, claims = moment.seen, []
        for body, tracklets in zip(roster, moment.tracklets.tolist()):
            last |= {each: (seen.number, body) for each in tracklets if each >= 0}
        for pose in np.flatnonzero(seen.steady).tolist():
            frame, body = last.get(seen.tracklets[pose], (seen.number, -1))
            if 0 < (age := abs(seen.number - frame)) <= reach and body not in roster:
                view, slot = seen.places[pose]
                doubt = -float(seen.poses[view, slot, :, 2].sum())
                claims.append(_Claim(age, doubt, body, pose, view, slot))
        yield claims


def extended(
    frames: Iterable[tuple[Moment, Roster]], reach: int
) -> Iterator[tuple[Linked, Roster]]:
    """Add each body to the frames where it was not found, but one of its tracklets goes on.

    Args:
        reach: For how many frames before and after it was found.
    """
    for some, own in windows(frames, reach, 4 * reach):
        before, after = list(_claims(some, reach)), list(_claims(some[::-1], reach))[::-1]
        for n in own:
            (moment, roster), taken = some[n], dict[int, int]()
            roster = dict(roster)
            for *_, body, pose, view, slot in sorted(before[n] + after[n]):
                mates = [other for other, owner in taken.items() if owner == body]
                if pose not in taken and not (moment.seen.costs[pose, mates] > _DISAGREE).any():
                    roster.setdefault(body, np.full(len(moment.seen.poses), -1))[view] = slot
                    taken[pose] = body
            yield moment.seen, roster
