"""Features from what a radar sees beside its basin mean: objects, storms, reflectivity, pixels."""

import itertools
from collections.abc import Iterator

import pandas as pd

from riverlens.clock import Clock
from riverlens.features.defaults import RAIN_LAGS
from riverlens.features.feature import Feature, alone
from riverlens.radar.storm_classes import CLASSES, study_cutoffs
from riverlens.records import Detail, Records
from riverlens.study import Study
from riverlens.study.radar import TrackSettings

_CLASS_WORDS = (
    "local, short storm",
    "local, long storm",
    "extensive, short storm",
    "extensive, long storm",
)


def detail_features(
    study: Study, records: Records, train_mask: pd.DatetimeIndex
) -> Iterator[Feature]:
    """Each at the radar's lags. A tracked storm sums up its own past, so it needs none."""
    for name, radar in study.radar.items():
        details, lags = records.details[name], _lags(name, radar.lags, records.clock)
        about = [*details.about]
        if "tracks" in radar.features:
            about += _classes(details.values[["duration", "extent"]], radar.tracks, train_mask)
        of_storms = [detail for detail in about if detail.kind in ("track", "class")]
        yield from (Feature(alone(name), detail=detail) for detail in of_storms)
        # Lag by lag, since a forest grows faster where neighbouring columns are dry together.
        for lag, detail in itertools.product(lags, about):
            if detail.kind not in ("track", "class"):
                yield Feature(alone(name), lag=lag, detail=detail)


def named_details(records: Records) -> dict[str, Feature]:
    """The latest value of all but the pixels, by the names that rules and exports use."""
    return {
        f"{name}_{detail.key}": Feature(alone(name), detail=detail)
        for name, details in records.details.items()
        for detail in details.about
        if detail.kind != "pixel"
    }


def _lags(name: str, given: tuple[pd.Timedelta, ...], clock: Clock) -> list[pd.Timedelta]:
    counts = [clock.steps(lag, f"[radar.{name}] the lag") for lag in given] or range(RAIN_LAGS)
    return [count * clock.step for count in counts]


def _classes(
    storms: pd.DataFrame, settings: TrackSettings, train_mask: pd.DatetimeIndex
) -> Iterator[Detail]:
    cutoffs = study_cutoffs(storms, storms.index.isin(train_mask), settings)
    for key, words in zip(CLASSES, _CLASS_WORDS, strict=True):
        yield Detail(key, "class", words, "", cutoffs=(cutoffs.hours, cutoffs.km2))
