"""Warning levels and areas that cannot be meant."""

import tomllib

import numpy as np
import pytest
from service_support import CALM
from support import hourly, write_study

import riverlens as rl

STAGE = hourly(level=5.5 + 3.5 * np.sin(np.arange(600) / 20))
BOW_TIE = [[51.0, -1.0], [51.1, -0.9], [51.1, -1.0], [51.0, -0.9]]


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"target": {"warnings": {"minor": 9, "Major": 7}}}, "Major (7) is below minor (9)"),
        ({"target": {"warnings": {"minor": 7, "major": -9999}}}, "a code for a missing one"),
        ({"duty": {"cap": {"polygon": BOW_TIE}}}, "polygon crosses itself"),
    ],
)
def test_what_cannot_be_warned_by_is_refused(riverlens, tmp_path, tables, words):
    study = write_study(tmp_path, STAGE, **tables)
    for command in (["check", study], ["run", study, "--out", tmp_path / "run"]):
        status, _, err = riverlens(*command)
        assert (status, words in err, "study.toml" in err) == (2, True, True)


def test_an_edit_out_of_order_is_not_used(service):
    service.edit({"minor": 90, "major": 70})
    assert service.at(CALM) is None
    assert service.place.notice.levels == {"minor": 40, "major": 100}
    assert "major (70) is below minor (90)" in " ".join(service.snapshot.troubles)


@pytest.mark.parametrize(("level", "words"), [(367, "far above"), (-353, "below all of")])
def test_a_level_on_another_datum_is_asked_about(riverlens, tmp_path, level, words):
    tables = {"target": {"warnings": {"minor": level}}, "model": {"type": "ensemble"}}
    study, run = write_study(tmp_path, STAGE, **tables), tmp_path / "run"
    for command in (["check", study], ["run", study, "--out", run], ["forecast", run]):
        status, *said = riverlens(*command)
        assert (status, f"{words} the record" in " ".join(" ".join(said).split())) == (0, True)
    assert ("never passed" in " ".join(rl.load(run).findings())) == (level > 0)


def test_a_missing_code_in_a_table_of_sites_is_no_level(riverlens, tmp_path):
    STAGE.assign(A1=STAGE.level, B2=STAGE.level + 1)[["A1", "B2"]].to_csv(tmp_path / "level.csv")
    (tmp_path / "sites.csv").write_text("id,downstream,minor,major\nA1,B2,7,-9999\nB2,,8,10\n")
    files = tmp_path / "sites.csv", tmp_path / "level.csv"
    assert riverlens("init", *files, "--out", tmp_path / "study.toml")[0] == 0
    sites = tomllib.loads((tmp_path / "study.toml").read_text())["sites"]
    assert sites["A1"]["warnings"] == {"minor": 7}
