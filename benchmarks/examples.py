"""Splits of the example studies, for the benchmarks that need whole runs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.dataset import Dataset
from riverlens.models.kinds import build_dataset
from riverlens.records import read_records
from riverlens.study import Study

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@dataclass(frozen=True)
class Case:
    group: str
    record: str
    split: dict


TEST_CASES = [
    Case("usual", "loddon", {"test": "2023-01-01"}),
    Case("usual", "acheron", {"test": "2023-01-01"}),
    Case("usual", "severn", {"test": "2006-01-01"}),
    Case("usual", "paute", {"test": "2006-07-01"}),
    Case("usual", "hupsel", {"test": "2012-10-01"}),
    Case("record flood", "loddon", {"test": "2022-10-11"}),
    Case("record flood", "acheron", {"test": "2022-10-11"}),
]


def build(case: Case, model: str = "ensemble") -> Dataset:
    tables = Study.load(EXAMPLES / f"{case.record}.toml").to_dict(EXAMPLES)
    study = Study.from_dict(tables | {"split": case.split, "model": {"type": model}}, EXAMPLES)
    return build_dataset(study, read_records(study))


def geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values).mean()))
