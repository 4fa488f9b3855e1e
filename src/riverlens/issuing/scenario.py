"""A what-if: more rain than the forecast expects."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from riverlens.clock import Clock, duration_words, parse_duration
from riverlens.errors import InputError, blaming
from riverlens.words import amount_words

# Its key among a forecast's contributions.
SCENARIO = "rain scenario"
DEEPEST_MM = 2000


@dataclass(frozen=True)
class Scenario:
    """A what-if of `depth` mm, spread evenly over the catchment and over the next `duration`."""

    depth: float
    duration: pd.Timedelta

    @classmethod
    def parse(cls, text: str, clock: Clock) -> Self:
        match = re.fullmatch(
            r"\s*\+?(\d+(?:\.\d+)?)\s*mm\s*(?:/|in|over)\s*(\d.*)", str(text).lower()
        )
        if not match:
            raise InputError(f'"{text}" is no rain scenario. Write it like "40mm in 6h".')
        with blaming(f'The rain scenario "{text}"'):
            depth, duration = float(match[1]), parse_duration(match[2])
            if not clock.steps(duration) or depth > DEEPEST_MM:
                raise InputError(f"it must last a step or more, and be {DEEPEST_MM} mm at most.")
        return cls(depth, duration)

    @property
    def words(self) -> str:
        depth = amount_words(self.depth, "mm")
        return f"{depth} more rain in the next {duration_words(self.duration)}"

    def future(self, lead: pd.Timedelta, clock: Clock) -> np.ndarray:
        """One row, with the depth in each step of the lead."""
        steps = clock.steps(self.duration)
        return (np.arange(clock.steps(lead)) < steps)[None] * self.depth / steps
