import argparse
import re
import shlex
import textwrap

import pytest
from mmengine import Config
from mmengine.registry import FUNCTIONS
from mmpose import registry

from mmpose_sfda_cli.arguments import parser
from tests.tiny import ROOT, SMALL, runner_for

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EVERY_PAGE = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@EVERY_PAGE
def test_the_files_that_a_page_names_exist(page):
    text = page.read_text()
    named = [ROOT / path for path in re.findall(r"\b(?:configs|tools)/[\w/]+\.py", text)]
    linked = [page.parent / path for path in re.findall(r"\]\((?!http)([^)#]+)", text)]
    assert [path for path in named + linked if not path.exists()] == []


def sections(page):
    """The text under each heading, by the anchor that GitHub gives that heading."""
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    _, *parts = re.split(r"^#+ (.*)\n", prose, flags=re.MULTILINE)
    found = {}
    for heading, text in zip(parts[::2], parts[1::2], strict=True):
        words = re.sub(r"\]\(.*?\)", "", heading.strip().lower())
        anchor = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        numbered = (f"{anchor}-{n}" if n else anchor for n in range(len(parts)))
        found[next(each for each in numbered if each not in found)] = text
    return found


@EVERY_PAGE
def test_the_headings_that_a_page_links_to_exist(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#([^)]*)\)", page.read_text())
    assert [
        f"{path}#{anchor}"
        for path, anchor in links
        if (target := page.parent / (path or page.name)).exists()  # else the test above fails
        and anchor not in sections(target)
    ] == []


def commands(within, name=""):
    """Each command's parser, by its name."""
    groups = [each for each in within._actions if isinstance(each, argparse._SubParsersAction)]
    if not groups:
        yield name, within
    for group in groups:
        for word, inner in group.choices.items():
            yield from commands(inner, f"{name} {word}".strip())


COMMANDS, REFERENCE = dict(commands(parser())), ROOT / "docs/commands.md"


def test_the_reference_lists_the_commands():
    for pattern in (r"^## `(.*)`$", r"^\| \[`(.*?)`\]"):
        assert sorted(re.findall(pattern, REFERENCE.read_text(), re.MULTILINE)) == sorted(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_lists_a_commands_options_with_their_defaults(name):
    parts = sections(REFERENCE)
    own = parts[name.replace(" ", "-")]
    text = own + "".join(parts[each] for each in re.findall(r"\]\(#(\w+-options)\)", own))
    rows = [
        (written, meaning)
        for cell, meaning in re.findall(r"^\| (`.*?`) \| (.*) \|$", text, re.MULTILINE)
        for written in re.findall(r"`([\w-]+)[^`]*`", cell)
    ]
    real = {
        written: action
        for action in COMMANDS[name]._actions
        for written in action.option_strings or [(action.metavar or action.dest).upper()]
        if action.dest != "help"
    }
    assert sorted(written for written, _ in rows) == sorted(real)
    for written, meaning in rows:
        action = real[written]
        assert all(f"`{choice}`" in meaning for choice in action.choices or ()), written
        if isinstance(action.default, str):
            assert f"`{action.default}`" in meaning, written
        elif type(action.default) in (int, float):
            assert re.findall(r"default is ([\d.]*\d)", meaning) == [str(action.default)], written


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    return [textwrap.dedent(block) for block in found]  # those in lists are indented


def test_every_command_parses():
    text = "".join(block for page in PAGES for block in blocks(page, "bash")).replace("\\\n", "")
    lines = re.findall("^mmpose-sfda (.*)", text, re.MULTILINE)
    functions = {parser().parse_args(shlex.split(each, comments=True)).function for each in lines}
    assert functions >= {"adapt", "predict", "export", "rig_check", "rig_train", "rig_predict"}


@EVERY_PAGE
def test_no_command_is_refused_for_the_folder_of_an_earlier_one(page):
    folders = re.findall(r"--out (\S+)", "".join(blocks(page, "bash")))
    assert len(set(folders)) == len(folders)


def test_the_metric_example_reports_its_groups(tiny, tmp_path):
    [example] = blocks(ROOT / "docs/reproduce-maps.md", "python")
    (tmp_path / "a.py").write_text(
        f"_base_ = [{str(tiny.root / 'run/run_config.py')!r}]\n{example}"
    )
    metrics = runner_for(tmp_path / "a.py", tmp_path, dict(load_from=str(tiny.checkpoint))).test()
    assert metrics["Knee"] == metrics["PCK"] > 0


def test_the_table_of_components_names_registered_components():
    table = (ROOT / "docs/components.md").read_text().partition("## Reference")[2]
    cells = re.findall(r"^\| (`[A-Z].*?) \|", table, re.MULTILINE)
    names = re.findall(r"`(\w+)`", " ".join(cells))
    registries = [FUNCTIONS, *(getattr(registry, name) for name in dir(registry) if name.isupper())]
    assert len(names) > 25
    assert [
        name for name in names if not any(name in each.module_dict for each in registries)
    ] == []


def test_the_recipe_example_adapts_and_reports(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    (tmp_path / "my_footage").symlink_to(tiny.root / "target")
    (tmp_path / "my_model.pth").symlink_to(tiny.checkpoint)
    source = Config.fromfile(tiny.root / "run/run_config.py")
    source.model = source.model.estimator
    source.dump("my_config.py")
    [example] = blocks(ROOT / "docs/recipes.md", "python")
    (tmp_path / "example.py").write_text(example.replace("minutes=10", "max_iters=2"))
    options = {key: value for key, value in SMALL.items() if not key.startswith("model.")}
    runner = runner_for(tmp_path / "example.py", "run", options)
    runner.train()
    assert runner.message_hub.get_scalar("val/teacher/PCK").current() > 0
