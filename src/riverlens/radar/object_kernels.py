"""Passes over every cell of a labelled stack. `margin` is the dry border around each frame."""

import numpy as np

from riverlens.numerics.compiling import compiled


@compiled()
def drop_small_objects(
    wet: np.ndarray, labels: np.ndarray, found: int, margin: int, area: np.ndarray, least: float
) -> None:
    """Clear from `wet` the objects whose area is under `least`."""
    areas = np.zeros(found + 1)
    for t in range(len(labels)):
        for row in range(area.shape[0]):
            for column in range(area.shape[1]):
                label = labels[t, row + margin, column + margin]
                if label:
                    areas[label] += area[row, column]
    kept = areas >= least
    flat_wet, flat_labels = wet.ravel(), labels.ravel()
    for cell in range(len(flat_wet)):
        flat_wet[cell] = kept[flat_labels[cell]]


@compiled()
def add_up_objects(
    labels: np.ndarray,
    found: int,
    margin: int,
    frames: np.ndarray,
    area: np.ndarray,
    east: np.ndarray,
    north: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each object's frame, and its sums of area, water, water x east and water x north."""
    frame = np.zeros(found, np.int64)
    sums = np.zeros((found, 4))
    for t in range(len(labels)):
        for row in range(area.shape[0]):
            for column in range(area.shape[1]):
                index = labels[t, row + margin, column + margin] - 1
                if index < 0:
                    continue
                frame[index] = t
                depth = frames[t, row, column]
                if np.isnan(depth):  # closed over, and made up for with the other missing cells
                    continue
                water = depth * area[row, column]
                sums[index, 0] += area[row, column]
                sums[index, 1] += water
                sums[index, 2] += water * east[row, column]
                sums[index, 3] += water * north[row, column]
    return frame, sums


@compiled()
def touching(earlier: np.ndarray, later: np.ndarray, diagonal: bool) -> np.ndarray:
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
def follow_storms(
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
    for index, leader in enumerate(leaders):
        now = frame[leader]
        members[0], visitor[leader] = leader, index
        size, done = 1, 0
        while done < size:
            for other in linked[first_link[members[done]] : first_link[members[done] + 1]]:
                if visitor[other] != index and 0 <= now - frame[other] < window:
                    members[size], visitor[other] = other, index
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
        storms[index, 1] = by_age[:, 0].max()
        for age in range(1, min(motion, oldest) + 1):
            if by_age[age, 1] > 0 and by_age[0, 1] > 0:
                closer = by_age[age, 2] / by_age[age, 1] - by_age[0, 2] / by_age[0, 1]
                storms[index, 2] = closer / age
    return storms
