"""Runs side by side, on the rows that they share."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from riverlens.clock import Clock
from riverlens.errors import InputError
from riverlens.features import Gauge
from riverlens.files import write_atomically, writing
from riverlens.report.comparison_report import TITLE, render_comparison
from riverlens.report.comparison_wording import comparison_text
from riverlens.verification.comparing import (
    PERSISTENCE,
    comparison_floods,
    comparison_scores,
    shared_hindcast,
)
from riverlens.workflow.result import Run, load

Given = Run | str | Path


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """What `compare` gives. In each table, persistence is one more run.

    `hydrograph` is the first run's record. `revised` counts the rows that were left out because
    the runs disagree on what was observed.
    """

    target: Gauge
    clock: Clock
    hindcast: pd.DataFrame
    scores: pd.DataFrame
    floods: pd.DataFrame
    hydrograph: pd.DataFrame
    revised: int

    def __repr__(self) -> str:
        return comparison_text(self)

    def report(self) -> str:
        """Scores, scatter plots and floods, as one page of HTML that works offline."""
        return render_comparison(self)

    def save(self, path: str | Path) -> Path:
        """Write the page to a .html file, or into a folder as comparison.html."""
        page = comparison_page(Path(path))
        write_atomically(page, self.report())
        return page


def comparison_page(path: Path) -> Path:
    """Where a page would go. Only an earlier comparison is replaced."""
    page = path if path.suffix.lower() in (".html", ".htm") else path / "comparison.html"
    with writing(page):
        if page.exists():
            with page.open("rb") as file:
                opening = file.read(1000).decode(errors="replace")
            if f"<title>{TITLE}" not in opening:
                raise InputError(f"{page} is there already, and is no comparison. Choose another.")
    return page


def compare(runs: Sequence[Given] | Mapping[str, Given]) -> Comparison:
    """Judge runs, or run folders, on the rows that all of them forecast out of sample.

    A mapping names them. The first is the one that the others are measured against.
    """
    if isinstance(runs, Given) or not len(runs):
        raise InputError('Give the runs as a list, like compare(["one", "other"]).')
    named = dict(runs) if isinstance(runs, Mapping) else dict(zip(_names(runs), runs, strict=True))
    opened = {_label(name): _open(run) for name, run in named.items()}
    first = next(iter(opened.values()))
    _check_units(opened)
    hindcast, revised = shared_hindcast({name: run.hindcast for name, run in opened.items()})
    target = first.feature_set.target_gauge
    return Comparison(
        target=target,
        clock=first.clock,
        hindcast=hindcast,
        scores=comparison_scores(hindcast, max(run.clock.step for run in opened.values())),
        floods=comparison_floods(hindcast, first.events, target.scale.floor),
        hydrograph=first.tables["hydrograph"],
        revised=revised,
    )


def _open(run: Given) -> Run:
    if not isinstance(run, Given):
        raise InputError(f'{run!r} is no single run. Of many catchments, give one: run["ID"].')
    return run if isinstance(run, Run) else load(run)


def _label(name: str) -> str:
    return f"{name} (run)" if name == PERSISTENCE else str(name)


def _names(runs: Sequence[Given]) -> list[str]:
    """A folder's name or a study's title, with more only where two would be alike."""

    def name(run: Given, is_long: bool) -> str:
        if isinstance(run, str | Path):
            return str(run) if is_long else Path(run).resolve().name
        return run.study.title + f" ({run.study.model.type})" * is_long

    names = [name(run, False) for run in runs]
    if len(set(names)) < len(names):
        names = [name(run, True) for run in runs]
    counts = Counter(names)
    return [f"{n}: {each}" if counts[each] > 1 else each for n, each in enumerate(names, 1)]


def _check_units(runs: dict[str, Run]) -> None:
    units = {name: run.feature_set.target_gauge.unit for name, run in runs.items()}
    if len(stated := [unit for unit in dict.fromkeys(units.values()) if unit]) > 1:
        listed = "; ".join(
            f"{name} is in {unit or 'no stated unit'}" for name, unit in units.items()
        )
        raise InputError(
            f'The runs differ in unit: {listed}. Add convert_to = "{stated[0]}" to the target\'s '
            "series in the other studies, and run those again."
        )
