"""The geometry of the overview's map or diagram of the river. A template turns it into SVG."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from riverlens.serving.overview import MOST_AT_A_GLANCE, MOST_IN_FULL
from riverlens.serving.places import Place

# In pixels.
_WIDTH = 400
_MARGIN = 26
_ROW = 30
_LETTER = 9.6
_MARK_RADIUS = 9
_NAME_GAP = 16
_NAME_HEIGHT = 15

_LONGEST_NAME = 20
_TALLEST_MAP = 1.3  # times its width

# From rows of longitude and latitude to rows of x and y.
Projection = Callable[[np.ndarray], np.ndarray]


@dataclass
class Node:
    """A place on the river. `side` is that of its name, or empty if there is no room for one."""

    place: Place
    x: float
    y: float
    side: str = ""

    @property
    def name(self) -> str:
        title = self.place.name.partition(" (")[0]
        return title if len(title) <= _LONGEST_NAME else title[: _LONGEST_NAME - 1] + "…"


class RiverMap:
    """A map if every place has a position, and else a diagram with a row for each.

    `shapes` are Shapely's, in degrees: the rivers and catchments behind a map. On a map of very
    many places, reaches and calm marks are drawn to a smaller `scale`.
    """

    def __init__(self, places: Sequence[Place], shapes: Sequence[object] = ()) -> None:
        positions = {place.site.position for place in places}
        self.is_map = None not in positions and len(positions) > 1
        self.is_crowded = self.is_map and len(places) > MOST_AT_A_GLANCE
        self.width = _WIDTH * 3 // 2 if self.is_crowded else _WIDTH
        self.scale = min(MOST_IN_FULL / len(places), 1) ** 0.5 if self.is_map else 1
        self.backdrop: list[tuple[str, str]] = []
        if self.is_map:
            project = _projection(places, self.width)
            self.nodes = _mapped(places, self.width, project)
            self.backdrop = sorted(_outlines(shapes, project)) if len(shapes) else []
        else:
            self.nodes = _in_rows(places)
        self.height = max(node.y for node in self.nodes.values()) + _MARGIN

    @property
    def reaches(self) -> Iterator[str]:
        """The path from each place to the one below, with a point halfway for an arrow."""
        for end in self.nodes.values():
            for start in (self.nodes[key] for key in end.place.site.above):
                if self.is_map:
                    halfway = f"{(start.x + end.x) / 2:.1f} {(start.y + end.y) / 2:.1f}"
                    yield f"M{start.x} {start.y}L{halfway}L{end.x} {end.y}"
                else:
                    yield f"M{start.x} {start.y}H{end.x}V{end.y}"


def _degrees(places: Sequence[Place]) -> np.ndarray:
    return np.array([place.site.position for place in places])[:, ::-1]


def _projection(places: Sequence[Place], width: int) -> Projection:
    """North is up, and the places fill the width."""
    sites = _degrees(places)

    def flat(degrees: np.ndarray) -> np.ndarray:
        east = (degrees[:, 0] - sites[0, 0] + 180) % 360
        return np.column_stack([east * np.cos(np.radians(sites[:, 1].mean())), -degrees[:, 1]])

    east, south = flat(sites).T
    scale = (width - 2 * _MARGIN) / max(np.ptp(east), np.ptp(south) / _TALLEST_MAP, 1e-9)
    origin = (east.min() + east.max()) / 2, south.min()
    return lambda degrees: (flat(degrees) - origin) * scale + (width / 2, _MARGIN)


def _outlines(shapes: Sequence[object], project: Projection) -> Iterator[tuple[str, str]]:
    """The class and the path of each line and area, with no detail below a pixel."""
    import shapely

    for part in shapely.simplify(shapely.transform(shapely.get_parts(shapes), project), 0.5):
        is_area = isinstance(part, shapely.Polygon)
        lines = map(shapely.get_coordinates, shapely.get_rings(part) if is_area else [part])
        path = "".join(
            "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in line) for line in lines if len(line)
        )
        yield "catchment" if is_area else "stream", path


def _mapped(places: Sequence[Place], width: int, project: Projection) -> dict[str, Node]:
    """Names are given room in the order of `places`, so the riskiest have theirs."""
    xs, ys = project(_degrees(places)).T
    points = zip(places, xs.round(1), ys.round(1), strict=True)
    nodes = [Node(*point) for point in points]
    marks = [(node.x - _MARK_RADIUS, node.x + _MARK_RADIUS, node.y) for node in nodes]
    alarms = [mark for mark, place in zip(marks, places, strict=True) if place.kind != "calm"]
    names: list[tuple[float, float, float]] = []
    for node in nodes[:MOST_IN_FULL]:
        # A warned place's name may cover a calm place's mark.
        taken = names + (alarms if node.place.severity else marks)
        in_line = [(start, end) for start, end, y in taken if abs(y - node.y) <= _NAME_HEIGHT]
        length = _LETTER * len(node.name)
        for side, left in (("start", node.x + _NAME_GAP), ("end", node.x - _NAME_GAP - length)):
            right = left + length
            is_free = all(end < left or right < start for start, end in in_line)
            if is_free and left >= 0 and right <= width:
                node.side = side
                names.append((left, right, node.y))
                break
    return {node.place.site.id: node for node in nodes}


def _in_rows(places: Sequence[Place]) -> dict[str, Node]:
    """Water runs down the page, and the further upstream a place lies, the further right."""
    by_id = {place.site.id: place for place in places}
    depths: dict[str, int] = {}
    waiting = [(key, 0) for key in sorted(by_id) if not by_id[key].site.below]
    while waiting:
        key, depth = waiting.pop()
        if key not in depths:
            depths[key] = depth
            waiting += [(above, depth + 1) for above in by_id[key].site.above]
    indent = min(30, 170 / max(*depths.values(), 1))
    return {
        key: Node(by_id[key], _MARGIN + round(depth * indent), _MARGIN + row * _ROW, "start")
        for row, (key, depth) in enumerate(reversed(depths.items()))
    }
