"""Floods as events: flow separation, independent peaks, windows, phases and scores."""

from riverlens.events.concentration import giandotti
from riverlens.events.errors_by_event import event_scores
from riverlens.events.learning import learn_event_rule, require_events
from riverlens.events.phases import PHASES, flood_phases
from riverlens.events.rule import EventRule, in_flood
from riverlens.events.wetspro import flow_components
from riverlens.events.windows import find_events

__all__ = [
    "PHASES",
    "EventRule",
    "event_scores",
    "find_events",
    "flood_phases",
    "flow_components",
    "giandotti",
    "in_flood",
    "learn_event_rule",
    "require_events",
]
