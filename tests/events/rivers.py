"""Small rivers whose floods are known on paper."""

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, Clock
from riverlens.events import learn_event_rule
from riverlens.study.events import EventSettings

START = pd.Timestamp("2020-01-01", tz="UTC")


def series(values, step="1h"):
    times = pd.date_range(START, periods=len(values), freq=step)
    return pd.Series(values, times, dtype=float, name="flow")


def floods(heights, hours=1000, step="1h", base=1.0):
    """Triangles that rise for 5 h and fall for 10 h, given as {hour of the peak: height}."""
    times = np.arange(0, hours, pd.Timedelta(step) / HOUR)
    shapes = [np.interp(times - at, [-5, 0, 10], [0, top, 0]) for at, top in heights.items()]
    return series(base + np.sum(shapes, axis=0), step)


def learn(flow, **settings):
    return learn_event_rule(flow, Clock(flow.index[1] - flow.index[0]), EventSettings(**settings))


def hours(times):
    return ((times - START) / HOUR).tolist()
