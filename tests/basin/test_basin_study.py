"""The `[sites.ID]` tables, and `init` from a table of sites."""

from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import simulated_records, write_study

import riverlens as rl
from riverlens.basin.pipeline import stages_of
from riverlens.simulator import simulate_basin

FLOW, RAIN = {"file": "a.csv", "kind": "flow"}, {"file": "a.csv", "kind": "rain"}


def study(sites, **tables):
    series = {"a": FLOW, "b": FLOW, "c": FLOW, "r": RAIN, "s": RAIN}
    series["mean"] = {"kind": "rain", "mean_of": ["r", "s"]}
    return rl.Study.from_dict(
        {"target": {"leads": "3h"}, "series": series, "sites": sites} | tables
    )


def test_a_site_is_a_study_of_its_own_series_with_what_it_overrules(tmp_path):
    low = {"series": "b", "inputs": ["a", "mean"], "leads": "6h", "cap": {"area": "Low Town"}}
    rules = [{"series": ["a", "c"]}, {"kind": "rain"}]
    whole = study(
        {"low": low, "high": {"series": "a", "warnings": {"minor": 3}}},
        duty={"cap": {"sender": "floods@agency.example", "status": "Actual"}},
        features={"add": rules},
    )
    for basin in (whole, rl.Study.from_dict(whole.to_dict(tmp_path), tmp_path)):
        assert list(basin.links.items()) == [("high", ()), ("low", ("high",))]
        site = basin.site("low")
        roles = {name: series.role for name, series in site.series.items()}
        assert roles == {"b": "input", "a": "input", "mean": "input", "r": "probe", "s": "probe"}
        assert (site.duty.cap.area, site.duty.cap.status) == ("Low Town", "Actual")
        assert [lead.seconds for lead in site.target.leads] == [6 * 3600]
        assert [rule.series for rule in basin.site("high").features.add] == [("a",)]
        assert basin.site("high").target.levels == {"minor": 3}


@pytest.mark.parametrize(("named", "users"), [([], ["a", "b"]), (["nwp"], ["b"])])
def test_a_rain_forecast_that_no_site_names_is_for_all_that_see_rain(named, users):
    series = {"a": FLOW, "b": FLOW, "c": FLOW, "r": RAIN, "nwp": RAIN | {"issue_column": "issued"}}
    inputs = {"a": ["r"], "b": ["r", *named], "c": ["b"]}
    basin = study(
        {key: {"series": key, "inputs": own} for key, own in inputs.items()}, series=series
    )
    assert [key for key in inputs if "nwp" in basin.site(key).series] == users


@given(st.permutations("abc"), st.sets(st.sampled_from(["ab", "ac", "bc"])))
def test_every_site_comes_after_those_above_it(order, pairs):
    sites = {key: {"series": key, "inputs": [a for a, b in pairs if b == key]} for key in order}
    ids = list(study(sites).links)
    assert sorted(ids) == list("abc")
    assert all(ids.index(above) < ids.index(below) for above, below in pairs)
    stages = stages_of(study(sites).links)
    stage_of = {site: n for n, stage in enumerate(stages) for site in stage}
    assert sorted(site for stage in stages for site in stage) == list("abc")
    assert all(stage_of[above] < stage_of[below] for above, below in pairs)


def test_sites_that_pass_nothing_down_keep_the_main_stem_company():
    links = dict.fromkeys("axyz", ()) | {"b": ("a",), "c": ("b",)}
    assert list(map(len, stages_of(links))) == [2, 2, 2]


@pytest.mark.parametrize(
    ("sites", "tables", "words"),
    [
        ({"x": {"series": "a", "inputs": "b"}, "y": {"series": "b", "inputs": "a"}}, {}, "circle"),
        ({"x": {"series": "a", "inputs": ["meen"]}}, {}, r'\[sites.x\] names "meen".*"mean"'),
        ({"x": {"series": "a"}, "y": {"series": "a"}}, {}, "both forecast"),
        ({"../x": {"series": "a"}}, {}, "no usable id"),
        ({"x": {"series": "a", "place": [145, -37]}}, {}, r"\[sites.x\] place"),
        ({"x": {"series": "a"}}, {"target": {}}, r"\[sites.x\] has no leads"),
        ({"x": {"series": "a"}}, {"target": {"series": "a", "leads": "1h"}}, "names one river"),
        ({}, {}, r"\[target\] needs series"),
    ],
)
def test_a_fault_is_named(sites, tables, words):
    with pytest.raises(rl.InputError, match=words):
        study(sites, **tables)


@pytest.fixture
def records(tmp_path):
    gauges = simulate_basin(0.1).records
    for kind in ("flow", "rain"):
        own = gauges.filter(like=kind).rename(columns=lambda name: name.partition("_")[2])
        own.to_csv(tmp_path / f"{kind}.csv")
    return tmp_path


@pytest.mark.parametrize(
    "table",
    [
        "id,name,lat,lon,upstream,rain,dam,minor\n"
        'millbridge,"Mill ""Town""",46.5,7.25,highford alderbrook,millbridge,False,40\n'
        "highford,,46.6,7.1,,highford,False,\nalderbrook,,,,,,True,\n",
        "Our gauges\n\nStation;Name;Latitude;Longitude;Downstream;Rain gauges;Dam;Minor\r\n"
        'millbridge;"Mill ""Town""";46,5;7,25;;millbridge;no;40\r\n;;;;;;;\r\n'
        "highford;;46,6;7,1;Millbridge;highford;no;\r\nalderbrook;;;;millbridge;;yes;\r\n",
    ],
)
def test_init_drafts_a_basin_from_a_table_of_sites(records, riverlens, table):
    (records / "sites.csv").write_text(table, newline="")
    status, out, err = riverlens("init", records / "sites.csv", "--out", records / "study.toml")
    assert (status, err) == (0, "")
    assert "2 sites and 5 series" in out
    drafted = rl.Study.load(records / "study.toml")
    assert drafted.links == {"highford": (), "millbridge": ("highford",)}
    site = drafted.sites["millbridge"]
    assert (site.name, site.place, site.warnings) == ('Mill "Town"', (46.5, 7.25), {"minor": 40})
    assert site.inputs == ("flow_highford", "flow_alderbrook", "rain_millbridge")


def test_init_takes_the_units_of_a_table_of_sites_and_tells_what_it_leaves(records, riverlens):
    table = "id,upstream,Minor (cfs),major_m,area (mi2),owner\nhighford,,900,3,10,state\n"
    (records / "sites.csv").write_text(table)
    err = riverlens("init", records / "sites.csv", "--out", records / "study.toml")[2]
    assert 'left out: column "owner" of sites.csv' in err
    drafted = rl.Study.load(records / "study.toml")
    assert drafted.sites["highford"].warnings == {"minor": "900.0 cfs", "major": "3.0 m"}
    assert drafted.series["flow_highford"].area == pytest.approx(25.9, abs=0.01)


def test_init_names_the_row_of_a_fault_and_writes_nothing(records, riverlens):
    (records / "sites.csv").write_text("id,upstream,lat,lon\nhighford,,north,7\n")
    status, _, err = riverlens("init", records, "--out", records / "study.toml")
    assert status == 2
    assert 'sites.csv, row 2: latitude is "north"' in err
    assert not (records / "study.toml").exists()


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("id,name,upstream,minor,major\nhighford,Ford, High,,40,90\n", "6 cells under 5 headings"),
        ("id,upstream,minor,major\nhighford,40,90\n", "3 cells under 4 headings"),
        ("id,upstream,minor stage\nhighford,,3\n", "minor is a level, and the site has a flow"),
    ],
)
def test_init_refuses_levels_that_would_land_in_the_wrong_place(records, riverlens, table, words):
    (records / "sites.csv").write_text(table)
    status, _, err = riverlens("init", records / "sites.csv", "--out", records / "study.toml")
    assert (status, words in err) == (2, True)


def test_init_drafts_the_goulburn_and_the_loddon(real_records, riverlens, tmp_path):
    assert riverlens("init", real_records / "network", "--out", tmp_path / "study.toml")[0] == 0
    links = rl.Study.load(tmp_path / "study.toml").links
    assert len(links) == 38
    assert links["405204"] == ("405200", "405226", "405246")


def test_a_site_gets_the_default_model_of_a_river(tmp_path, monkeypatch):
    path = simulate_basin(0.1).write(tmp_path)
    monkeypatch.setattr("riverlens.basin.pipeline.run_basin", lambda sites, *_: sites)
    sites = rl.run(path)
    assert sites.read("highford").study.model.type == "ensemble"


@pytest.mark.parametrize(
    "error", [MemoryError(), ImportError("libblas.so: failed to map segment from shared object")]
)
def test_a_lack_of_memory_stops_a_run_and_is_no_site_s_result(
    tmp_path, riverlens, monkeypatch, error
):
    path = write_study(tmp_path, simulated_records()[["flow", "rain_forest"]].iloc[:600])
    tables = rl.Study.load(path).to_dict(tmp_path)
    tables["sites"] = {"a": {"series": tables["target"].pop("series"), "inputs": ["rain_forest"]}}
    path.write_text(rl.Study.from_dict(tables, tmp_path).to_toml(tmp_path), encoding="utf-8")
    monkeypatch.setattr("riverlens.basin.pipeline.build_dataset", fit := Mock(side_effect=error))
    for attempt in (1, 2):
        status, _, err = riverlens("run", path, "--out", tmp_path / "run")
        assert (status, fit.call_count) == (2, attempt)
        assert "too little memory" in err
