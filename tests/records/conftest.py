import pytest
import typer
from typer.testing import CliRunner

from riverlens.cli.check import check
from riverlens.cli.init import init


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working directory, in which a test's files and its study lie."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def command(folder):
    app = typer.Typer()
    app.command()(check)
    app.command()(init)
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
