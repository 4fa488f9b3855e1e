"""Floods as events: flow separation, independent peaks, windows, phases and scores."""

from riverlens.events.errors_by_event import event_scores
from riverlens.events.learning import giandotti, learn_event_rule, require_events
from riverlens.events.rule import EventRule, in_flood
from riverlens.events.wetspro import flow_components
from riverlens.events.windows import PHASES, find_events, flood_phases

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
