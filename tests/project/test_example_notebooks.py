"""The example notebooks run, and are kept without outputs."""

from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("name", ["first-forecast", "your-own-model"])
def test_a_notebook_runs_from_top_to_bottom(name, tmp_path, monkeypatch):
    notebook, names = nbformat.read(EXAMPLES / f"{name}.ipynb", 4), {}
    nbformat.validate(notebook)
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        assert (cell.outputs, cell.execution_count) == ([], None)
        exec(cell.source, names)
    plt.close("all")
