"""A site on duty, with its log and a webhook, for the tests of several packages."""

import shutil

import pytest
from local_server import local_server
from service_support import LEVELS, PAST, Service
from support import write_study

import riverlens as rl


def fit(folder, **tables):
    tables |= {"name": "Mill", "target": {"warnings": LEVELS}, "model": {"type": "ensemble"}}
    rl.run(write_study(folder, PAST, ("1h", "3h", "6h"), **tables), out=folder / "run")
    return folder


@pytest.fixture(scope="session")
def fitted_on_a_file(made_once):
    """A study of the default model on one file, and its run."""
    return made_once("on-a-file", fit)


@pytest.fixture(scope="session")
def source():
    with local_server() as server:
        yield server


@pytest.fixture(scope="session")
def fitted_on_feeds(tmp_path_factory, source):
    """The same with feeds: the target's from the `source`, and the others' in feed.csv."""
    series = {name: {"live": {"file": "feed.csv"}} for name in PAST}
    series["flow"] = {"live": {"url": source.url + "/flow?from={start}&to={end}"}}
    return fit(tmp_path_factory.mktemp("on-feeds"), series=series)


def on_duty(fitted, tmp_path, monkeypatch):
    with local_server() as hook:
        own = Service(shutil.copytree(fitted, tmp_path / "mill"), hook, monkeypatch)
        own.edit(notify=[own.address("staff")])
        yield own


@pytest.fixture
def service(fitted_on_a_file, tmp_path, monkeypatch):
    yield from on_duty(fitted_on_a_file, tmp_path, monkeypatch)


@pytest.fixture
def on_feeds(fitted_on_feeds, tmp_path, monkeypatch):
    yield from on_duty(fitted_on_feeds, tmp_path, monkeypatch)
