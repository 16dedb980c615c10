"""The report of `adapt`: one page that needs no other file, and runs no script."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from itertools import islice
from typing import Any, NamedTuple

import cv2
import numpy as np

_MOST_SKIPPED = 200
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 1100px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h2 { margin: 1.8em 0 .3em; border-bottom: 1px solid #d8dde4 }
.verdict { padding: .8em 1em; border-left: 5px solid #1a7f4b; background: #eef8f2; font-size: 17px }
.refused { border-color: #b45309; background: #fdf4e7 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .8em; text-align: left; border-bottom: 1px solid #edf0f4 }
.bar { height: 6px; margin: 2px 0; background: #a9b3c1 } .bar + .bar { background: #1a63c7 }
.bars { display: inline-block; width: 120px; margin-right: .6em; vertical-align: middle }
.grid { display: grid; gap: 12px; grid-template-columns: repeat(auto-fill, minmax(170px, 1fr)) }
.pairs { grid-template-columns: repeat(auto-fill, minmax(330px, 1fr)) }
figure { margin: 0 } img { width: 100% } .pairs img { width: 49.5% } img + img { margin-left: 1% }
figcaption, .note { color: #556070; font-size: 13px }
"""


class Pictures(NamedTuple):
    """BGR images."""

    pairs: list[tuple[dict[str, Any], np.ndarray, np.ndarray]]  # a place, before and after
    worth_labelling: list[np.ndarray]


class _Html(str):
    """Markup. Any other string is escaped on its way into the page."""


def _tag(name: str, *children: Any, attributes: str = "") -> _Html:
    inside = "".join(c if isinstance(c, _Html) else escape(str(c)) for c in children)
    return _Html(f"<{name}{' ' * bool(attributes)}{attributes}>{inside}</{name}>\n")


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> _Html:
    head = [_tag("tr", *(_tag("th", cell) for cell in header))] if header else []
    return _tag("table", *head, *(_tag("tr", *(_tag("td", cell) for cell in row)) for row in rows))


def _section(title: str, note: str, *content: _Html) -> _Html:
    return _tag("section", _tag("h2", title), _tag("p", note, attributes='class="note"'), *content)


def _figure(place: dict[str, Any], note: str, *images: np.ndarray) -> _Html:
    codes = (
        base64.b64encode(cv2.imencode(".jpg", image)[1].tobytes()).decode() for image in images
    )
    frame = "" if place["frame"] is None else f", frame {place['frame']}"
    return _tag(
        "figure",
        *(_Html(f'<img alt="" src="data:image/jpeg;base64,{code}">') for code in codes),
        _tag("figcaption", place["file"], frame, note),
    )


def _change(before: float | None, after: float | None, full: float) -> _Html | str:
    if before is None or after is None:
        return "not labelled"
    shares = [100 * value / full for value in (before, after)]
    bars = (
        _tag("div", attributes=f'class="bar" style="width:{np.clip(s, 0, 100):.0f}%"')
        for s in shares
    )
    return _tag(
        "div", _tag("div", *bars, attributes='class="bars"'), "{:.0f} → {:.0f}".format(*shares)
    )


def _overview(summary: dict[str, Any]) -> list[_Html]:
    times = ", ".join(f"{stage} {value:.0f} s" for stage, value in summary["seconds"].items())
    rows = [
        (
            "Footage",
            f"{len(summary['images'])} image(s) and {len(summary['videos'])} video(s); "
            f"{summary['instances']} crop(s)",
        ),
        ("Boxes", " and ".join(summary["boxes"])),
        (
            "Recipe",
            "{recipe}: {steps} steps, seed {seed}, {labelled} labelled crop(s)".format(**summary),
        ),
        ("BatchNorm statistics", f"the {summary['statistics']}'s"),
        ("Time", times),
        *(("Note", note) for note in summary["notes"]),
    ]
    if val := summary["val"]:
        count = sum(each is not None for each in val["after"]["keypoints"])
        change = f"{val['before']['pck']:.1f} before, {val['after']['pck']:.1f} after"
        rows.insert(0, ("PCK@0.05", f"{change}, over {count} keypoint(s)"))
    kind = "verdict" if summary["adapted"] else "verdict refused"
    return [_tag("p", summary["verdict"], attributes=f'class="{kind}"'), _table([], rows)]


def _keypoints(summary: dict[str, Any]) -> _Html:
    columns = {
        name.capitalize(): [_change(a, b, 1) for a, b in zip(*summary[name].values())]
        for name in ("confidence", "agreement")
    }
    if val := summary["val"]:
        columns["PCK"] = [
            _change(a, b, 100) for a, b in zip(*(each["keypoints"] for each in val.values()))
        ]
    return _section(
        "Keypoints",
        "Percent, before (grey) and after (blue). Agreement is how often two views of a crop put "
        "a keypoint in one place. Training raises both figures even where a model is wrong: only "
        "labels measure accuracy.",
        _table(["Keypoint", *columns], zip(summary["keypoints"], *columns.values())),
    )


def _rounds(summary: dict[str, Any]) -> _Html:
    def row(each: dict[str, Any]) -> list[Any]:
        rare = [name for name, share in zip(summary["keypoints"], each["taught"]) if share < 0.1]
        share = f"{np.mean(each['taught']):.0%}"
        return [each["step"], f"{each['selected']} of {each['pool']}", share, ", ".join(rare)]

    header = ["From step", "Crops selected", "Keypoints learnt", "Learnt in under a tenth of them"]
    if not summary["rounds"]:
        return _section("Selection rounds", "This recipe has none.")
    note = (
        "In each round the model labels the crops, and learns from the labels that it is sure of."
    )
    return _section("Selection rounds", note, _table(header, map(row, summary["rounds"])))


def _guard(guard: dict[str, Any]) -> _Html:
    def row(name: Any, check: dict[str, Any], verdict: str) -> list[Any]:
        figures = (f"{check[k]:.3f}" if k in check else "" for k in guard["source"])
        return [name, *figures, f"{check['gain']:+.1f}" if "gain" in check else "", verdict]

    rows = [row("source", guard["source"], "chosen" if guard["chosen"] is None else "")]
    for check in guard["checks"]:
        passed = "chosen" if check["step"] == guard["chosen"] else "passed"
        rows.append(row(check["step"], check, check["objection"] or passed))
    return _section(
        "The guard",
        "It compares each model with the source, on crops that training did not see.",
        _table(["Step", *map(str.capitalize, guard["source"]), "Estimated gain", "Verdict"], rows),
    )


def report(summary: dict[str, Any], pictures: Pictures) -> str:
    """The page for the contents of a `summary.json`."""
    pairs = (_figure(place, "", before, after) for place, before, after in pictures.pairs)
    worst = (
        _figure(place, f" ({place['agreement']:.0%})", image)
        for place, image in zip(summary["worth_labelling"], pictures.worth_labelling)
    )
    parts = [
        _tag("h1", "Adaptation report"),
        *_overview(summary),
        _section(
            "Before and after",
            "The source model on the left, and the result on the right.",
            _tag("div", *pairs, attributes='class="grid pairs"'),
        ),
        _keypoints(summary),
        _rounds(summary),
        _guard(summary["guard"]),
        _section(
            "Most worth labelling",
            "Here the result's views agree least. Label them, and pass them with --labelled.",
            _tag("div", *worst, attributes='class="grid"'),
        ),
    ]
    if skipped := summary["skipped"]:
        causes = (_tag("li", cause) for cause in islice(skipped.values(), _MOST_SKIPPED))
        note = f"{len(skipped)} file(s). summary.json lists them all."
        parts.append(_section("Left out, whole or in part", note, _tag("ul", *causes)))
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Adaptation report</title>'
        '<meta name="viewport" content="width=device-width">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">"
        f"<style>{_STYLE}</style>{_tag('body', *parts)}</html>\n"
    )
