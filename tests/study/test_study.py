from pathlib import Path

import pytest

from riverlens import InputError, Study
from riverlens.clock import MINUTE

MINIMAL = """
[target]
series = "flow"
leads = { every = "15min", to = "1h" }
[series.flow]
file = "data/río.csv"
kind = "Flow"
"""
EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.toml"))


def load(folder, text, encoding="utf-8"):
    (folder / "study.toml").write_text(text, encoding=encoding)
    return Study.load(folder / "study.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_minimal_study(tmp_path, encoding):
    study = load(tmp_path, MINIMAL, encoding)
    assert study.target.leads == tuple(n * MINUTE for n in (15, 30, 45, 60))
    assert study.series["flow"].file == (tmp_path / "data" / "río.csv",)
    assert study.model.type == "ensemble"


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ('uint = "m3/s"', r'\[series.flow\] "uint" .* Did you mean "unit"'),
        ('latency = "-1h"', r"\[series.flow\] latency: .*negative"),
        ("[modle]", 'Did you mean "model"'),
        ('[model]\ntype = "hybird"', 'Did you mean "hybrid"'),
        ("[split]\ntest = 25", "no share"),
        ("[split]\ntrain = [2022-01-01, 2021-01-01]", "is after"),
        ('[[features.add]]\nkind = "flow"\nlags = ["-1h"]', "features.add no. 1.*negative"),
        ('[[features.add]]\nkind = "flow"\ntake = "sum"', "needs windows"),
        ("latency = 1h", "not valid TOML.*line 8"),
    ],
)
def test_a_fault_is_placed(tmp_path, addition, message):
    with pytest.raises(InputError, match=f"study.toml.*{message}"):
        load(tmp_path, MINIMAL + addition)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_an_example_written_to_another_folder_is_the_same_study(path, tmp_path):
    study = Study.load(path)
    assert load(tmp_path, study.to_toml(tmp_path)).to_dict(tmp_path) == study.to_dict(tmp_path)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Rhône à Sète", "cp1252"),
        ("Œuvre – m³/s €", "cp1252"),  # noqa: RUF001
        *((name, "utf-8") for name in ("Þjórsá ³", "ǂǁ ŉ", "∑∆ 🌧", "Ōtaki ﬁ ½", "利根川")),
    ],
)
def test_a_study_keeps_its_letters(tmp_path, name, encoding):
    assert load(tmp_path, f'name = "{name}"\n{MINIMAL}', encoding).name == name
