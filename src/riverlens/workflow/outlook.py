"""What can be said about a study's model before anything is fitted."""

from typing import NamedTuple

import pandas as pd

from riverlens.errors import blaming
from riverlens.features import learn_features
from riverlens.features.suggested import correlograms
from riverlens.records import Records
from riverlens.splits import divide_periods
from riverlens.study import Study
from riverlens.workflow.problem import _test_period


class Outlook(NamedTuple):
    n_features: int
    history: pd.Timedelta
    correlograms: pd.DataFrame


def look_ahead(study: Study, records: Records, gap: int) -> Outlook:
    with blaming(study.source):
        clock, target = records.clock, records.values[study.target.series]
        by = study.split.by or ("event" if study.events.train == "events" else "time")
        test = _test_period(study, target, clock, by, gap)
        train = divide_periods(study.split, test, clock.days(target.index)).train
        feature_set = learn_features(study, records, train)
        table = correlograms(study, records.values[train], clock.step)
    return Outlook(len(feature_set.features), feature_set.history(clock), table)
