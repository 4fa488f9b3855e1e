"""A model, the traces around it, and what else a forecast on duty needs."""

from dataclasses import dataclass

import pandas as pd

from riverlens.events import EventRule
from riverlens.features import FeatureSet, Inputs
from riverlens.models.base import ByLead, Model
from riverlens.models.transposing import Transposition
from riverlens.postprocess.analogues import TrainingSummary
from riverlens.postprocess.backup import Fallback
from riverlens.postprocess.generator import TraceGenerator
from riverlens.postprocess.outside.model import blend_of
from riverlens.postprocess.reservoir.model import Lake
from riverlens.postprocess.reservoir.trace_builder import LakeTraceBuilder
from riverlens.postprocess.routing.model import channel_of
from riverlens.postprocess.trace_builder import TraceBuilder


@dataclass(frozen=True)
class Forecaster:
    """A model with its traces, its backup, and what it learned from.

    `learned` holds the first and last issue time of each stretch that it learned from.
    `highest` is the target's highest value there. `floods_only` is set if only floods trained it.
    The `fallback` answers while the target's own gauge is dead. Where there is no gauge, the
    `transposition` estimates its readings.
    """

    model: Model
    leads: tuple[pd.Timedelta, ...]
    generator: TraceGenerator
    fallback: Fallback | None
    highest: float
    learned: tuple[tuple[pd.Timestamp, pd.Timestamp], ...]
    floods_only: EventRule | None
    flood_level: float
    training: TrainingSummary
    transposition: Transposition | None = None

    def trace_builder(
        self, feature_set: FeatureSet, inputs: Inputs, forecasts: ByLead
    ) -> TraceBuilder | LakeTraceBuilder:
        """What gives the traces around the model's `forecasts` for these inputs."""
        if isinstance(self.model, Lake):
            return LakeTraceBuilder(self.generator, feature_set, self.model, inputs)
        channel, blend = channel_of(self.model), blend_of(self.model)
        return TraceBuilder(self.generator, feature_set, channel, inputs, forecasts, blend)

    def has_seen(self, instant: pd.Timestamp) -> bool:
        return any(first <= instant <= last for first, last in self.learned)

    def validate(self) -> None:
        self.model.validate()
        self.generator.validate()
        if self.transposition:
            self.transposition.validate()
