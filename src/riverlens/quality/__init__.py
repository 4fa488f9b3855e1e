"""Real-time quality control: a state for every reading, from what was known when it arrived.

The tests are those of QARTOD (gross range, spike, rate of change, flat line and neighbour), in
their causal forms, with limits that are learned from each gauge's training record.
"""

from riverlens.quality.findings import fault_words, quality_notes
from riverlens.quality.leaps import LONGEST_FAULT
from riverlens.quality.limits import Limits
from riverlens.quality.screening import Screening, learn_limits, screen, screen_records
from riverlens.quality.uncertainty import QualityFlags, is_warned, severe_levels
from riverlens.quality.verdicts import Fault, State

__all__ = [
    "LONGEST_FAULT",
    "Fault",
    "Limits",
    "QualityFlags",
    "Screening",
    "State",
    "fault_words",
    "is_warned",
    "learn_limits",
    "quality_notes",
    "screen",
    "screen_records",
    "severe_levels",
]
