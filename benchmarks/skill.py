"""Forecast skill on real records: test RMSE over persistence's, for the default and its peers.

The development cases lie wholly before each record's first test day. Settings are chosen on
those, and never on the test cases.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.examples import geometric_mean
from benchmarks.rivers import (
    ABROAD,
    NEW,
    RECORD_FLOOD,
    River,
    flash_rivers,
    hourly_rivers,
    network_rivers,
)
from riverlens.clock import DAY, HOUR
from riverlens.common.tasks import LocalTasks
from riverlens.dataset import Dataset
from riverlens.models.base import ByLead
from riverlens.models.kinds import build_dataset, kind_of
from riverlens.models.trees.config import default_configs, fit_lead
from riverlens.records import read_records

LEADS = ["1h", "3h", "6h", "12h", "24h"]
REQUIRED = {"usual": 0.676, "record": 0.616, "short": 0.625, "abroad": 0.717}
WORST_FLASH = 1.6
FOR_DEVELOPMENT = ("lambro", "horte", "yellow", "weisseritz")
DEFAULT = "ensemble (default)"
# The peers are slow, so they get these few cases.
PEER_CASES = slice(16, 117, 20)
# A pretrained network is slower still, so it gets about so many issue times of each.
PRETRAINED_ROWS = 60


@dataclass(frozen=True)
class Case:
    group: str
    river: River
    split: dict


def scored_cases() -> list[Case]:
    splits = {
        "usual": {"test": "2023-01-01"},
        "record": {"test": RECORD_FLOOD},
        "short": {"train": ["2022-07-11", "2022-10-10"], "test": RECORD_FLOOD},
    }
    cases = [Case(group, r, split) for group, split in splits.items() for r in network_rivers()]
    for group, names in {"abroad": ABROAD, "new": NEW}.items():
        cases += [Case(group, r, {"test": r.test}) for r in hourly_rivers() if r.name in names]
    return cases + [Case("flash", r, {"test": r.test}) for r in flash_rivers()]


def development_cases() -> Iterator[Case]:
    """Held out: a wet spring, a year, the largest flood, and that flood after three months."""

    def days(*times: pd.Timestamp) -> list[str]:
        return [str(time.date()) for time in times]

    others = [r for r in hourly_rivers() if r.name in (*ABROAD, *FOR_DEVELOPMENT)]
    for number, whole in enumerate([*network_rivers(), *others]):
        table = whole.table[: pd.Timestamp(whole.test) - DAY].iloc[-4 * 8766 :]
        river, times = replace(whole, table=table), table.index
        train, middle = days(times[0], times[-1]), times[len(times) // 2]
        halves = days(times[0], middle), days(middle, times[-1])
        if whole.test != RECORD_FLOOD:
            wetter = halves[int(river.target.idxmax() > middle)]
            yield Case("other rivers", river, {"train": train, "test": wetter})
        elif number % 2 == 0:
            yield Case("wet spring", river, {"train": train, "test": ["2022-08-01", train[1]]})
            if number % 6 == 0:
                yield Case("a year", river, {"train": train, "test": halves[number % 12 // 6]})
        else:
            peak = river.target["2021-05":].idxmax()
            test, is_short = days(peak - 3 * DAY, peak + 25 * DAY), number % 8 == 7
            train = days(peak - 95 * DAY, peak - 4 * DAY) if is_short else train
            group = "three months" if is_short else "largest flood"
            yield Case(group, river, {"train": train, "test": test})


class _WithoutBackup(Dataset):
    """No row is scored while the target is dead, so fitting a backup would only cost time."""

    has_backup = False


def build(case: Case, model: str, more: dict | None = None, *, with_area: bool = False) -> Dataset:
    """`more` has the settings of further series."""
    tables = {"split": case.split | {"refit": False}, "model": {"type": model}}
    study = case.river.study(LEADS, with_area=with_area, **tables)
    study = study.model_copy(update={"series": study.series | (more or {})})
    dataset = build_dataset(study, read_records(study, data=case.river.table))
    return _WithoutBackup(**{field.name: getattr(dataset, field.name) for field in fields(dataset)})


def _ensemble(dataset: Dataset, rows: np.ndarray) -> dict[str, ByLead]:
    model, inputs = (
        kind_of(dataset.study).fit(dataset, LocalTasks(), None).verified,
        dataset.inputs[rows],
    )
    members = model.members(inputs, dataset.leads)
    return {
        DEFAULT: {at: model.blend(inputs, members, at).value for at in dataset.leads},
        "its hybrid member": members.hybrid,
        "its conceptual member": members.physical,
    } | ({"its transfer function": members.routed} if model.transfer else {})


def _hybrid(dataset: Dataset, rows: np.ndarray) -> ByLead:
    configs, inputs = default_configs(dataset), dataset.inputs[rows]
    return {
        at: fit_lead(dataset, (at, own, dataset.holdout)).predict(inputs)
        for at, own in configs.items()
    }


# Each peer's name, the model type whose features it gets, and its forecasts of some rows.
PEERS: dict[str, tuple[str, Callable[[Dataset, np.ndarray], ByLead]]] = {
    "hybrid alone": ("hybrid", _hybrid),
    "LightGBM on the change": ("forest", peers.lightgbm),
    "scikit-learn ridge on the change": ("forest", peers.ridge),
    "GR4H with error correction": ("forest", peers.gr4h),
}


def issue_rows(dataset: Dataset) -> np.ndarray:
    return np.flatnonzero(dataset.holdout.validation & dataset.can_issue)


def collapses(dataset: Dataset, rows: np.ndarray, lead: pd.Timedelta, forecast: np.ndarray) -> int:
    """Forecasts of next to nothing for a river that is above its record, rising, and stays up."""
    now, target = dataset.inputs.last_known[rows], dataset.target
    is_flood = (now > target[dataset.holdout.train].max()) & (target.diff().to_numpy()[rows] > 0)
    share = 0.1 if lead <= 12 * HOUR else 0.02
    return int(np.sum(is_flood & (dataset.observed(lead)[rows] >= now) & (forecast < share * now)))


def results(case: Case, *, with_peers: bool = False) -> Iterator[dict]:
    dataset = build(case, "ensemble")
    forecasts = _ensemble(dataset, rows := issue_rows(dataset))
    others = {model: build(case, model) for model, _ in PEERS.values() if with_peers}
    forecasts |= {name: f(others[model], rows) for name, (model, f) in PEERS.items() if with_peers}
    return _scored(case, dataset, forecasts, rows, np.ones(len(rows)))


def pretrained_results(case: Case) -> Iterator[dict]:
    """Rows are drawn by how far the river moves, and weighted back."""
    dataset = build(case, "ensemble")
    rows, weights = dataset.eventful(issue_rows(dataset), dataset.leads[2], PRETRAINED_ROWS)
    forecasts = {DEFAULT: _ensemble(dataset, rows)[DEFAULT]}
    forecasts["Chronos-2"] = peers.chronos(dataset, rows)
    return _scored(case, dataset, forecasts, rows, weights)


def _scored(
    case: Case,
    dataset: Dataset,
    forecasts: dict[str, ByLead],
    rows: np.ndarray,
    weights: np.ndarray,
) -> Iterator[dict]:
    for method, by_lead in forecasts.items():
        for lead, values in by_lead.items():
            observed = dataset.observed(lead)[rows]
            ours, persistence = (
                np.nansum(weights * (own - observed) ** 2)
                for own in (values, dataset.inputs.last_known[rows])
            )
            yield {
                "method": method,
                "group": case.group,
                "river": case.river.name,
                "lead_hours": lead / HOUR,
                "ratio": np.sqrt(ours / persistence),
                "collapses": collapses(dataset, rows, lead, values),
            }


def summary(table: pd.DataFrame) -> pd.DataFrame:
    by_method = table.groupby("method", sort=False)
    return table.pivot_table("ratio", "method", "group", geometric_mean, sort=False).assign(
        all=by_method.ratio.agg(geometric_mean),
        results=by_method.size(),
        above_1=by_method.ratio.agg(lambda ratio: (ratio > 1).sum()),
        worst=by_method.ratio.max(),
        collapses=by_method.collapses.sum(),
    )


def print_pretrained() -> bool:
    cases = scored_cases()[PEER_CASES]
    table = pd.DataFrame(row for case in cases for row in pretrained_results(case))
    print(summary(table).round(3).to_string())
    return True


def print_skill(*, development: bool = False, with_peers: bool = False) -> bool:
    """Print the tables, and say whether the default model meets its targets."""
    cases = list(development_cases()) if development else scored_cases()
    cases = cases[PEER_CASES] if with_peers else cases
    table = pd.DataFrame(row for case in cases for row in results(case, with_peers=with_peers))
    scores, ours = summary(table), table[table.method == DEFAULT]
    by_lead = ours.pivot_table("ratio", "group", "lead_hours", geometric_mean, sort=False)
    print("RMSE over persistence's, as a geometric mean", scores.round(3).to_string(), sep="\n")
    print(f"\n{DEFAULT}", by_lead.round(3).to_string(), sep="\n")
    print(ours.nlargest(5, "ratio").round(2).to_string(index=False))
    best = scores.loc[DEFAULT]
    return (development or with_peers) or bool(
        all(best[group] <= most for group, most in REQUIRED.items())
        and ours.ratio[ours.group == "flash"].max() <= WORST_FLASH
        and not best.collapses
    )
