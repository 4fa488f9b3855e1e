"""The manual says what the product does."""

import re
import runpy
import tomllib
from pathlib import Path

import pytest
from support import simulated_records, write_study

import riverlens as rl
from riverlens.simulator import simulate_catchment

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def test_the_settings_page_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "settings.py"))["page"]()
    assert (ROOT / "docs" / "settings.md").read_text(encoding="utf-8") == page


def test_links_lead_somewhere():
    links = [
        page.parent / link
        for page in PAGES
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    ]
    assert len(links) > 20
    assert [link for link in links if not link.exists()] == []


def test_the_python_page_runs(tmp_path, monkeypatch, capsys):
    write_study(tmp_path, simulated_records())
    monkeypatch.chdir(tmp_path)
    for block in blocks(ROOT / "docs" / "python.md", "python"):
        exec(block, {})
    assert "persistence_index" in capsys.readouterr().out


@pytest.mark.parametrize("page", ["README.md", "docs/study.md"])
def test_the_manuals_study_reads_the_demos_file(page, tmp_path, riverlens):
    simulate_catchment(1).write(tmp_path)
    text = "\n".join(blocks(ROOT / page, "toml"))
    assert rl.Study.from_dict(tomllib.loads(text)).target.leads
    (tmp_path / "study.toml").write_text(text, encoding="utf-8")
    status, out, _ = riverlens("check", tmp_path / "study.toml")
    assert status == 0
    assert "A forecast needs" in out
    assert "cross-correlation" in out
