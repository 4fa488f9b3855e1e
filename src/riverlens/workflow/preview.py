"""What can be said about a study's model before anything is fitted."""

from typing import NamedTuple

import pandas as pd

from riverlens.errors import blaming
from riverlens.features import learn_features
from riverlens.features.suggested import correlograms
from riverlens.records import Records
from riverlens.study import Study
from riverlens.workflow.problem import divide_record


class Preview(NamedTuple):
    n_features: int
    history: pd.Timedelta
    correlograms: pd.DataFrame


def preview_model(study: Study, records: Records) -> Preview:
    with blaming(study.source):
        clock, train = records.clock, divide_record(study, records)[1].train
        feature_set = learn_features(study, records, train)
        table = correlograms(study, records.values[train], clock.step)
    return Preview(len(feature_set.features), feature_set.history(clock), table)
