"""Lags, sums and changes, each knowing its series, lag and window."""

from riverlens.features.feature import Feature, alone
from riverlens.features.feature_set import FeatureSet, Inputs, memory_steps
from riverlens.features.gauge import Gauge, Scale
from riverlens.features.known import Known
from riverlens.features.learning import learn_features
from riverlens.numerics.windows import shifted
