"""Quality control's verdicts in words."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from riverlens.quality.screening import Screening
from riverlens.quality.verdicts import Fault, State
from riverlens.records import Note
from riverlens.records.timeline import runs

_MOST_LISTED = 5
# Doubts that the next readings settle.
_PASSING = (Fault.RISE, Fault.FALL, Fault.BURST, Fault.STOPPED)
UNCONFIRMED_RISE = "unconfirmed rise"
_WORDS = {
    Fault.RISE: f"an {UNCONFIRMED_RISE} to {{}}",
    Fault.SPIKE: "a spike to {}",
    Fault.FALL: "an unconfirmed fall to {}, faster than the river drains",
    Fault.DROP_OUT: "a drop-out to {}",
    Fault.RANGE: "{}, far below anything in its record",
    Fault.UNIT: "{}, after a jump by the factor between two units",
    Fault.DATUM: "{}, after a lasting jump, as from a change of datum",
    Fault.FROZEN: "stuck at {} while it should be moving",
    Fault.CLIPPED: "stuck at {} after a rise, as if at the top of its range",
    Fault.BURST: "an unconfirmed {} in one step",
    Fault.BLOCKED: "dry while the other gauges or the river show rain",
    Fault.STOPPED: "dry all at once after a downpour",
}


def fault_words(fault: int, reading: str) -> str:
    """What is wrong, with the reading as it should be shown."""
    return _WORDS[Fault(fault)].format(reading)


def quality_notes(screening: Screening) -> Iterator[Note]:
    """The readings that were left out in the end, and the lasting doubts about those in use."""
    times = screening.readings.index
    for name, verdicts in screening.verdicts.items():
        delay = screening.limits[name].delay
        readings = screening.readings[name].to_numpy()[: len(times) - delay]
        rows = np.flatnonzero(~np.isnan(readings))
        is_used = verdicts.last[rows + delay]
        faults = np.where(verdicts.last, verdicts.fault, verdicts.cause)[rows + delay]
        is_flagged = (verdicts.state[rows + delay] == State.SUSPECT) & ~np.isin(faults, _PASSING)
        kinds: tuple[tuple[Literal["masked", "suspect"], np.ndarray], ...] = (
            ("masked", ~is_used),
            ("suspect", is_used & is_flagged),
        )
        for action, marked in kinds:
            for fault in np.unique(faults[marked]).tolist():
                for reason, spell in _spells(rows, marked & (faults == fault), fault, readings):
                    yield Note(name, action, reason, len(spell), *times[spell[[0, -1]]])


def _spells(
    rows: np.ndarray, marked: np.ndarray, fault: int, readings: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """The words and rows of the few longest spells of a fault, and then of the rest together."""
    spells = sorted((rows[a:b] for a, b in zip(*runs(marked), strict=True)), key=len, reverse=True)
    for spell in sorted(spells[:_MOST_LISTED], key=min):
        yield fault_words(fault, f"{readings[spell[0]]:g}"), spell
    if rest := spells[_MOST_LISTED:]:
        like = fault_words(fault, f"{readings[rest[0][0]]:g}")
        yield f"{len(rest)} more, such as {like}", np.sort(np.concatenate(rest))
