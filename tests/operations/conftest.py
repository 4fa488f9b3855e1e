import pytest
from support import quick_run, simulated_records


@pytest.fixture(scope="session")
def river():
    return simulated_records(0.25)[["flow", "rain_summit"]].rename(columns={"rain_summit": "rain"})


@pytest.fixture(scope="session")
def finished(river):
    return quick_run(river, ("3h", "6h"))


@pytest.fixture(scope="session")
def saved(finished, tmp_path_factory):
    """A run folder that no test may change."""
    folder = tmp_path_factory.mktemp("saved") / "hybrid"
    finished.save(folder)
    return folder
