"""A folder of small daily catchments, each a linear store, and quick LSTM studies of it."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import riverlens as rl

DAYS = pd.date_range("2000-01-01", "2003-12-31", name="date")
TEST = ("2000-01-01", "2000-12-31")
# The share of rain that runs off, which is the attribute that the networks have to use.
YIELDS = {"007": 0.2, "b": 0.9, "c": 0.4, "d": 0.7, "e": 0.55}
QUICK = {"type": "lstm", "window": "20d", "cells": 8, "members": 2, "updates": 20, "batch": 8}


def catchment(key, share=None):
    random = np.random.default_rng(list(key.encode()))
    rain = np.where(random.random(len(DAYS)) < 0.3, random.gamma(1, 8, len(DAYS)), 0).round(1)
    flow = lfilter([0.35 * (share or YIELDS[key])], [1, -0.65], rain) + 0.05
    warmth = 10 + random.normal(0, 3, len(DAYS))
    return pd.DataFrame({"flow": flow.round(4), "rain": rain, "temperature": warmth.round(1)}, DAYS)


def write_region(folder, keys=tuple(YIELDS), **replaced):
    """Catchments by id take the place of the usual ones, or join them."""
    (folder / "rivers").mkdir(parents=True, exist_ok=True)
    records = {key: catchment(key) for key in keys} | replaced
    for key, table in records.items():
        table.to_csv(folder / "rivers" / f"{key}.csv")
    shares = [YIELDS.get(key, 0.55) for key in records]
    places = {"lat": 50 + np.arange(len(records)), "lon": shares}
    attributes = pd.DataFrame({"id": list(records), "yields": shares, "same": 3} | places)
    attributes.to_csv(folder / "rivers" / "attributes.csv", index=False)
    return folder


def region_study(folder, **tables):
    usual = {
        "catchments": {"folder": "rivers", "attributes": ["yields", "same"]},
        "target": {"series": "flow"},
        "series": {
            "flow": {"kind": "flow", "unit": "mm/d"},
            "rain": {"kind": "rain", "unit": "mm"},
            "temperature": {"kind": "temperature", "unit": "degC"},
        },
        "split": {"test": list(TEST)},
        "model": QUICK,
        "explain": {"days": 12, "methods": ["saliency"]},
    }
    merged = tables | {name: own | tables.get(name, {}) for name, own in usual.items()}
    return rl.Study.from_dict(merged, folder)


def single_study(folder, **tables):
    """Of the catchment "b" alone."""
    tables = region_study(folder, **tables).to_dict(folder)
    del tables["catchments"]
    for series in tables["series"].values():
        series["file"] = "rivers/b.csv"
    return rl.Study.from_dict(tables, folder)
