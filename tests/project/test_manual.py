"""The manual says what the product does.

Each page's blocks are run in order, in a fresh copy of a reader's folder:

- `sh` holds riverlens commands, which must succeed. Those of `cron` are only parsed.
- `python` shares one namespace on a page.
- `toml` that starts with `# NAME.toml` or `# add to NAME.toml` is saved so. Any other is a
  fragment, and must be valid when laid over the page's latest study.
- A block under `<!-- not run: REASON -->` is only parsed. `text` and `xml` are shown, and no more.
"""

import ast
import itertools
import pkgutil
import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
import typer.main
from lstm_regions import catchment
from support import merged, simulated_records

import riverlens as rl
from riverlens.cli import app
from riverlens.simulator import simulate_radar_catchment

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
GUIDE = sorted(DOCS.glob("guide/*.md"))
MANUAL = [*GUIDE, *sorted(DOCS.glob("*.md"))]
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL, *ROOT.glob("examples/*.md")]
COMMANDS = typer.main.get_command(app).commands
FENCE = re.compile(r"^(<!-- not run: .+? -->\n)?```(.*)\n((?s:.*?))^```$", re.MULTILINE)
LINK = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")
SAVED = re.compile(r"# (add to )?(\S+\.toml)\n")
NOW = pd.Timestamp("2024-11-14 18:20", tz="UTC")  # just after the simulated record ends

QUICK_TREES = {"model": {"n_estimators": 5}, "split": {"folds": 2}, "explain": {"rows": 50}}
QUICK_LSTM = {
    "model": {"cells": 8, "members": 1, "updates": 20, "window": pd.Timedelta("2D")},
    "explain": {"days": 12, "methods": ("saliency",)},
}


class Block(NamedTuple):
    is_run: bool
    language: str
    text: str


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    return [Block(not mark, *rest) for mark, *rest in FENCE.findall(read(page))]


def shell_lines(text):
    return [words for line in text.splitlines() if (words := shlex.split(line, comments=True))]


def named(page):
    return page.relative_to(ROOT).as_posix()


def load_quick(path, load=rl.Study.load):
    """The study as written, but with only its middle lead and a tiny model."""
    study = load(path)
    quick = QUICK_LSTM if study.model.type == "lstm" else QUICK_TREES
    leads = study.target.leads
    quick = quick | {"target": {"leads": leads[len(leads) // 2 :][:1]}}
    tables = {name: getattr(study, name).model_copy(update=keys) for name, keys in quick.items()}
    return study.model_copy(update=tables)


@pytest.fixture(scope="module")
def readers_folder(tmp_path_factory):
    """The files that the examples name, with the study and the run of the first forecast."""
    folder = tmp_path_factory.mktemp("reader")
    simulate_radar_catchment(0.2).write(folder)
    gauges = simulated_records(0.4)
    gauges.to_csv(folder / "gauges.csv")
    feed = gauges[["flow", "rain_forest"]].set_axis(["Q", "P"], axis="columns")
    feed.tail(48).to_csv(folder / "telemetry.csv")
    (folder / "rating.csv").write_text("level,flow\n0,0\n1,10\n4,120\n")

    (folder / "rivers").mkdir()
    (folder / "rivers" / "attributes.csv").write_text("id,area\n12001,30\n21006,60\n")
    for name in ("rivers/12001", "rivers/21006", "mill"):
        table = catchment(name, share=0.5).rename(columns={"rain": "precipitation"})
        table.to_csv(folder / f"{name}.csv")

    made_scans = runpy.run_path(str(ROOT / "tests" / "radar" / "scans" / "made_scans.py"))
    made_scans["write_series"](folder / "scans", range(5, 65, 5))

    study = next(b.text for b in blocks(GUIDE[1]) if b.language == "toml")
    (folder / "study.toml").write_text(study, encoding="utf-8")
    rl.run(load_quick(folder / "study.toml"), out=folder / "river")
    return folder


def follow_toml(text, latest):
    """Returns the study that later fragments are laid over."""
    if not (saved := SAVED.match(text)):
        rl.Study.from_dict(merged(tomllib.loads(read(latest)), tomllib.loads(text)))
        return latest
    with Path(saved[2]).open("a" if saved[1] else "w", encoding="utf-8") as file:
        file.write(text)
    rl.Study.load(saved[2])
    return Path(saved[2])


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=named)
def test_a_reader_can_follow_the_page(page, readers_folder, tmp_path, monkeypatch, riverlens):
    monkeypatch.chdir(shutil.copytree(readers_folder, tmp_path / "reader"))
    monkeypatch.setattr(rl.Study, "load", load_quick)
    monkeypatch.setattr(pd.Timestamp, "now", NOW.tz_convert)
    names, latest = {}, Path("study.toml")
    for block in (block for block in blocks(page) if block.is_run):
        if block.language == "python":
            exec(block.text, names)
        elif block.language == "toml":
            latest = follow_toml(block.text, latest)
        elif block.language == "sh":
            for program, *arguments in shell_lines(block.text):
                assert program == "riverlens", "Mark the block: <!-- not run: REASON -->"
                if arguments[0] == "init" and "--out" not in arguments:
                    Path("study.toml").unlink()  # This reader has none yet.
                status, _, err = riverlens(*arguments)
                assert status == 0, f"riverlens {shlex.join(arguments)}: {err}"


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=named)
def test_every_block_is_at_least_well_formed(page):
    assert read(page).count("```") == 2 * len(blocks(page))
    for _, language, text in blocks(page):
        assert language in ("sh", "cron", "python", "toml", "text", "xml")
        if language in ("python", "toml"):
            (ast.parse if language == "python" else tomllib.loads)(text)
        for words in shell_lines(text) if language in ("sh", "cron") else ():
            program, *arguments = words[5:] if language == "cron" and words[5:] else words
            if Path(program).name == "riverlens":
                COMMANDS[arguments[0]].make_context("riverlens", arguments[1:])


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)", FENCE.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_links_and_examples_lead_somewhere(page):
    for path, anchor in LINK.findall(read(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    for example in re.findall(r"examples/[\w-]+\.toml", read(page)):
        assert (ROOT / example).exists()


def linked_from(page):
    return {(page.parent / path).resolve() for path, _ in LINK.findall(read(page)) if path}


def test_the_readme_and_the_index_lead_to_every_page():
    index = DOCS / "README.md"
    assert linked_from(ROOT / "README.md") >= {*GUIDE, index}
    assert linked_from(index) == set(MANUAL) - {index}
    for page, following in itertools.pairwise(GUIDE):
        assert following in linked_from(page)


def test_every_picture_is_shown():
    assert set(DOCS.rglob("*.png")) <= set().union(*map(linked_from, PAGES))


def test_every_key_of_a_forecast_is_in_the_manual(readers_folder):
    forecast = rl.load(readers_folder / "river").forecast().to_dict()
    told = set(re.findall(r"`(\w+)(?:\[\])?`", read(DOCS / "forecast-formats.md")))
    assert {*forecast, *forecast["forecasts"][0], *forecast["warnings"][0]} <= told


def test_every_table_of_a_run_is_in_the_manual(readers_folder):
    told = set(re.findall(r"`(\w+)`", read(DOCS / "run-folder.md")))
    assert set(rl.load(readers_folder / "river").tables) <= told


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_in_the_manual(command):
    [row] = re.findall(rf"^\| `riverlens {command} .*", read(DOCS / "commands.md"), re.MULTILINE)
    options = {
        name
        for one in COMMANDS[command].params
        for name in (*one.opts, *one.secondary_opts)
        if "--" in name
    }
    assert set(re.findall(r"--[a-z][a-z-]*", row)) == options


def test_the_index_of_methods_names_what_exists():
    rows = re.findall(r"^\|.*", read(DOCS / "methods.md"), re.MULTILINE)
    functions = re.findall(r"`(.+?)`", "".join(rows))
    assert len(functions) > 50
    for function in functions:
        assert callable(pkgutil.resolve_name(f"riverlens.{function}"))


def test_the_settings_page_is_current():
    page = runpy.run_path(str(DOCS / "settings.py"))["page"]()
    assert read(DOCS / "settings.md") == page, "Run: python docs/settings.py"
