import tomllib

import pytest

import riverlens as rl
from riverlens.simulator import simulate_basin


def write_basin(folder, years, sites, model):
    """Some sites of the simulated basin, with two leads and two folds."""
    path = simulate_basin(years).write(folder)
    tables = tomllib.loads(path.read_text()) | {"model": model, "split": {"folds": 2}}
    tables["target"]["leads"] = ["3h", "12h"]
    tables["sites"] = {site: tables["sites"][site] for site in sites}
    path.write_text(rl.Study.from_dict(tables, folder).to_toml(folder.resolve()))
    return path


@pytest.fixture(scope="session")
def chain(made_once):
    """The saved run of a chain of three sites. Two more gauges flow into it."""

    def fit(folder):
        sites = "highford", "millbridge", "rivermouth"
        rl.run(write_basin(folder, 0.6, sites, {"n_estimators": 8}), out=folder / "run")

    return made_once("chain", fit) / "run"


@pytest.fixture
def plain_study(tmp_path):
    """Quick to run, for tests that are not about skill."""
    return write_basin(
        tmp_path, 0.1, ("highford", "stonecreek", "millbridge"), {"type": "persistence"}
    )
