"""What quality control decides about one gauge's readings, and when it decides it."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np

Rows = int | slice | np.ndarray


class State(IntEnum):
    """QARTOD's pass, suspect and fail."""

    OK = 0
    SUSPECT = 1
    REJECTED = 2


class Fault(IntEnum):
    NONE = 0
    RISE = 1
    SPIKE = 2
    FALL = 3
    DROP_OUT = 4
    RANGE = 5
    UNIT = 6
    DATUM = 7
    FROZEN = 8
    CLIPPED = 9
    BURST = 10
    BLOCKED = 11
    STOPPED = 12


# A gauge with one of these faults reports, but does not follow the river or the rain.
STUCK = (Fault.FROZEN, Fault.CLIPPED, Fault.BLOCKED, Fault.STOPPED, Fault.DATUM)


@dataclass(frozen=True)
class Verdicts:
    """A row for each step, in which the reading is the one that arrived then.

    `state` and `fault` are the gauge's at that step, and never change. A reading is used from its
    arrival if `first`, and from the row `revised` on if `last`. `cause` is why it is left out.
    """

    state: np.ndarray
    fault: np.ndarray
    first: np.ndarray
    last: np.ndarray
    revised: np.ndarray
    cause: np.ndarray

    @classmethod
    def sound(cls, count: int) -> Self:
        state, fault, cause = np.zeros((3, count), np.int8)
        first, last = np.ones((2, count), bool)
        return cls(state, fault, first, last, np.zeros(count, np.int32), cause)

    def flag(self, rows: Rows, fault: Fault, state: State = State.SUSPECT) -> None:
        """Give the gauge a state, unless it has a worse one."""
        worse = self.state[rows] > state
        self.fault[rows] = np.where(worse, self.fault[rows], fault)
        self.state[rows] = np.maximum(self.state[rows], state)

    def withhold(self, rows: Rows, fault: Fault, state: State = State.REJECTED) -> None:
        """Leave readings out from their arrival."""
        self.flag(rows, fault, state)
        self.first[rows] = self.last[rows] = False
        self.cause[rows] = fault

    def reject(self, rows: Rows, at: int, fault: Fault) -> None:
        """Leave earlier readings out, from the row `at` on."""
        is_new = self.first[rows] & self.last[rows]
        self.revised[rows] = np.where(is_new, at, self.revised[rows])
        # A reading changes sides once: one that had to be confirmed stays so.
        self.last[rows] &= ~self.first[rows]
        self.cause[rows] = fault

    def confirm(self, row: int, at: int) -> None:
        """Use a reading that was withheld, from the row `at` on."""
        self.last[row], self.revised[row] = True, at

    def accept(self, rows: Rows) -> None:
        """Use readings from their arrival, whatever the tests have found."""
        self.state[rows] = self.fault[rows] = self.cause[rows] = 0
        self.first[rows] = self.last[rows] = True

    def since(self, start: int) -> Self:
        """The rows from `start` on, counted from there."""
        part = self._take(slice(start, None))
        return replace(part, revised=part.revised - start)

    def before(self, end: int) -> Self:
        """The rows before `end`, as they stood then."""
        part = self._take(slice(end))
        return replace(part, last=np.where(part.revised < end, part.last, part.first))

    def _take(self, rows: slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def used_at(self, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Whether each of some readings was in use at a time of its own."""
        return np.where(times >= self.revised[rows], self.last[rows], self.first[rows])
