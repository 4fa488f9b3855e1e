"""Storms: rain objects joined through time, as ST-CORA joins them, and cut at each instant.

Objects that touch in successive frames are one storm. That is labelling in three dimensions, but
done on the graph of objects, so that it can be repeated for the window that ends at every frame.

Unlike in ST-CORA, storms that merge are never split into cores. A storm that covers the whole
catchment has a speed near 0, since only the part over the catchment is seen.
"""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from riverlens.clock import HOUR
from riverlens.numerics.compiling import compiled
from riverlens.radar.basin import Basin
from riverlens.radar.objects import Objects, find_objects, frame_totals, stacks
from riverlens.study.radar import ObjectSettings

_MOTION_SPAN = 2 * HOUR
_LONGEST_GAP = HOUR


class Tracker:
    """Follows storms through consecutive chunks of frames.

    A frame's row depends only on the frames in the `window` that ends with it: not on later or
    older frames, nor on where the chunks were cut. A storm outlives missing frames for an hour,
    or for one step if that is longer.
    """

    def __init__(
        self, basin: Basin, rule: ObjectSettings, step: pd.Timedelta, window: pd.Timedelta
    ) -> None:
        self._basin = basin
        self._rule = rule
        self._step_hours = step / HOUR
        self._window = max(window // step, 1)
        self._motion = max(_MOTION_SPAN // step, 1)
        self._longest_gap = max(_LONGEST_GAP // step, 1)
        self._frames_done = 0
        # The objects still within the window, and the pairs of them that touch.
        self._frame = np.empty(0, np.int64)
        self._amounts = np.empty((0, 3))
        self._links = np.empty((0, 2), np.int64)
        # The newest frame that was seen: its number, its labels, and its label 0 as a position.
        self._newest: tuple[int, np.ndarray, int] | None = None

    def add(self, frames: np.ndarray) -> pd.DataFrame:
        """The columns of `object_series`, and three for the storm of each frame's largest object.

        `duration` is its age in hours and `extent` its largest area so far in km2, both 0 in a dry
        frame. `speed` is how fast its rain has neared the outlet over the last two hours, in km/h:
        negative if it moves away, and missing until it has been seen twice.
        """
        parts = []
        for stack in stacks(frames):
            objects = find_objects(stack, self._basin, self._rule)
            parts.append(frame_totals(objects) | self._follow(objects))
        return pd.DataFrame({name: np.concatenate([p[name] for p in parts]) for name in parts[0]})

    def _follow(self, objects: Objects) -> dict[str, np.ndarray]:
        held = len(self._frame)
        self._remember(objects)
        rainy, leaders = _largest_of_each_frame(objects)
        both_ways = np.concatenate([self._links, self._links[:, ::-1]])
        graph = csr_array(
            (np.ones(len(both_ways), bool), tuple(both_ways.T)), shape=(len(self._frame),) * 2
        )
        graph.sort_indices()  # sums are then taken in one order, wherever the chunks were cut
        storms = np.tile([0.0, 0.0, np.nan], (len(objects.seen), 1))
        storms[rainy] = _follow_storms(
            leaders + held,
            self._frame,
            graph.indptr.astype(np.int64),
            graph.indices.astype(np.int64),
            self._amounts,
            self._window,
            self._motion,
        )
        storms[np.isnan(objects.seen)] = np.nan
        self._frames_done += len(objects.seen)
        self._forget()
        steps, extent, approach = storms.T
        hours = self._step_hours
        return {"duration": steps * hours, "extent": extent, "speed": approach / hours}

    def _remember(self, objects: Objects) -> None:
        origin = len(self._frame) - 1
        links = [self._links]
        counts = np.bincount(objects.frame, minlength=len(objects.seen))
        for index in np.flatnonzero(~np.isnan(objects.seen)).tolist():
            number = self._frames_done + index
            if not counts[index]:
                self._newest = None
                continue
            labels = np.ascontiguousarray(objects.labels[index])
            if self._newest:
                earlier_number, earlier, earlier_origin = self._newest
                if number - earlier_number - 1 <= self._longest_gap:
                    pairs = _touching(earlier, labels, self._rule.diagonal)
                    links.append(pairs + np.array([earlier_origin, origin]))
            self._newest = number, labels, origin
        area = objects.area_km2 / objects.seen[objects.frame]
        volume = objects.volume_m3
        amounts = np.column_stack([area, volume, volume * objects.distance_km])
        self._frame = np.concatenate([self._frame, objects.frame + self._frames_done])
        self._amounts = np.concatenate([self._amounts, amounts])
        self._links = np.concatenate(links)

    def _forget(self) -> None:
        reach = max(self._window, self._longest_gap + 1)
        old = int(np.searchsorted(self._frame, self._frames_done - reach))
        self._frame = self._frame[old:]
        self._amounts = self._amounts[old:]
        self._links = self._links[self._links[:, 0] >= old] - old
        if self._newest:
            number, labels, origin = self._newest
            self._newest = number, labels, origin - old


def _largest_of_each_frame(objects: Objects) -> tuple[np.ndarray, np.ndarray]:
    """The frames that have objects, and the position of each one's largest by volume."""
    order = np.lexsort((-objects.volume_m3, objects.frame))
    frames, firsts = np.unique(objects.frame[order], return_index=True)
    return frames, order[firsts]


@compiled()
def _touching(earlier: np.ndarray, later: np.ndarray, diagonal: bool) -> np.ndarray:
    """Distinct pairs (earlier label, later label) that share a cell or, if `diagonal`, adjoin."""
    rows, columns = later.shape
    last = none = (np.int64(0), np.int64(0))
    pairs = {none}  # Numba takes a set's type from its first member
    for row in range(rows):
        for column in range(columns):
            if not later[row, column]:
                continue
            # The wet neighbours of a wet cell are all of its object.
            reach = 1 if diagonal and not earlier[row, column] else 0
            for r in range(max(row - reach, 0), min(row + reach + 1, rows)):
                for c in range(max(column - reach, 0), min(column + reach + 1, columns)):
                    pair = (np.int64(earlier[r, c]), np.int64(later[row, column]))
                    if pair[0] and pair != last:
                        pairs.add(pair)
                        last = pair
    pairs.remove(none)
    found = np.empty((len(pairs), 2), np.int64)
    for index, pair in enumerate(pairs):
        found[index] = pair
    return found


@compiled()
def _follow_storms(
    leaders: np.ndarray,
    frame: np.ndarray,
    first_link: np.ndarray,
    linked: np.ndarray,
    amounts: np.ndarray,
    window: int,
    motion: int,
) -> np.ndarray:
    """For each leading object, its storm's steps, largest area and approach in km a step.

    The storm is whatever links lead to, within the `window` steps that end at the leader's frame.
    `amounts` has each object's area, volume and volume x distance. The approach is measured over
    the storm's last `motion` steps.
    """
    storms = np.full((len(leaders), 3), np.nan)
    visitor = np.full(len(frame), -1)
    members = np.empty(len(frame), np.int64)
    by_age = np.empty((window, 3))
    area = by_age[:, 0]
    volume = by_age[:, 1]
    moment = by_age[:, 2]
    for index, leader in enumerate(leaders):
        now = frame[leader]
        members[0] = leader
        visitor[leader] = index
        size = 1
        done = 0
        while done < size:
            for other in linked[first_link[members[done]] : first_link[members[done] + 1]]:
                if visitor[other] != index and 0 <= now - frame[other] < window:
                    members[size] = other
                    visitor[other] = index
                    size += 1
            done += 1
        by_age[:] = 0.0
        oldest = 0
        for member in members[:size]:
            age = now - frame[member]
            oldest = max(oldest, age)
            for amount in range(3):
                by_age[age, amount] += amounts[member, amount]
        storms[index, 0] = oldest + 1
        storms[index, 1] = area.max()
        for age in range(1, min(motion, oldest) + 1):
            if volume[age] > 0 and volume[0] > 0:
                closer = moment[age] / volume[age] - moment[0] / volume[0]
                storms[index, 2] = closer / age
    return storms
