"""The geometry of the overview's map or diagram of the river. A template turns it into SVG."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from riverlens.serving.places import Place

_MOST_UNCROWDED = 12
_WIDTH, _MARGIN, _ROW, _LETTER, _LONGEST_NAME = 400, 26, 30, 9.6, 20

# From rows of longitude and latitude to rows of x and y.
Projection = Callable[[np.ndarray], np.ndarray]


@dataclass
class Node:
    """A place on the river. `side` is that of its name, or empty if there is no room for one."""

    place: Place
    x: float
    y: float
    side: str = "start"

    @property
    def name(self) -> str:
        title = self.place.name.partition(" (")[0]
        return title if len(title) <= _LONGEST_NAME else title[: _LONGEST_NAME - 1] + "…"


class River:
    """A map if every place has a position, and else a diagram with a row for each.

    `shapes` are Shapely's, in degrees: the rivers and catchments behind a map.
    """

    def __init__(self, places: Sequence[Place], shapes: Sequence[object] = ()) -> None:
        positions = {one.site.position for one in places}
        self.is_map = None not in positions and len(positions) > 1
        self.is_crowded = self.is_map and len(places) > _MOST_UNCROWDED
        self.width = _WIDTH * 3 // 2 if self.is_crowded else _WIDTH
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
        """From each place to the one below, with a point halfway for an arrow."""
        for end in self.nodes.values():
            for start in (self.nodes[key] for key in end.place.site.above if key in self.nodes):
                if self.is_map:
                    halfway = f"{(start.x + end.x) / 2:.1f} {(start.y + end.y) / 2:.1f}"
                    yield f"M{start.x} {start.y}L{halfway}L{end.x} {end.y}"
                else:
                    yield f"M{start.x} {start.y}H{end.x}V{end.y}"


def _degrees(places: Sequence[Place]) -> np.ndarray:
    return np.array([one.site.position for one in places])[:, ::-1]


def _projection(places: Sequence[Place], width: int) -> Projection:
    """North is up, and the places fill the width."""
    own = _degrees(places)

    def flat(degrees: np.ndarray) -> np.ndarray:
        east = (degrees[:, 0] - own[0, 0] + 180) % 360
        return np.column_stack([east * np.cos(np.radians(own[:, 1].mean())), -degrees[:, 1]])

    east, south = flat(own).T
    scale = (width - 2 * _MARGIN) / max(np.ptp(east), np.ptp(south) / 1.3, 1e-9)
    origin = (east.min() + east.max()) / 2, south.min()
    return lambda degrees: (flat(degrees) - origin) * scale + (width / 2, _MARGIN)


def _outlines(shapes: Sequence[object], project: Projection) -> Iterator[tuple[str, str]]:
    """The class and the path of each line and area, with no detail below a pixel."""
    import shapely

    for part in shapely.simplify(shapely.transform(shapely.get_parts(shapes), project), 0.5):
        is_area = isinstance(part, shapely.Polygon)
        lines = map(shapely.get_coordinates, shapely.get_rings(part) if is_area else [part])
        path = "".join(
            "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in one) for one in lines if len(one)
        )
        yield "catchment" if is_area else "stream", path


def _mapped(places: Sequence[Place], width: int, project: Projection) -> dict[str, Node]:
    """Names are given room in the order of `places`, so the riskiest have theirs."""
    xs, ys = project(_degrees(places)).T
    nodes = [Node(one, round(x, 1), round(y, 1)) for one, x, y in zip(places, xs, ys, strict=True)]
    named: list[tuple[float, float, float]] = []
    for node in nodes:
        # A warned place's name may cover a calm place's mark.
        marks = [one for one in nodes if one.place.kind != "calm" or not node.place.severity]
        taken = [*named, *((one.x - 9, one.x + 9, one.y) for one in marks)]
        length, node.side = _LETTER * len(node.name), ""
        for side, left in (("start", node.x + 16), ("end", node.x - 16 - length)):
            right = left + length
            is_free = all(abs(y - node.y) > 15 or b < left or right < a for a, b, y in taken)
            if is_free and left >= 0 and right <= width:
                node.side = side
                named.append((left, right, node.y))
                break
    return {node.place.site.id: node for node in nodes}


def _in_rows(places: Sequence[Place]) -> dict[str, Node]:
    """Water runs down the page, and the further upstream a place lies, the further right."""
    by_id = {one.site.id: one for one in sorted(places, key=lambda one: one.site.id, reverse=True)}
    upstream = {key for one in places for key in one.site.above}
    depths: dict[str, int] = {}
    waiting = [(key, 0) for key in reversed(by_id) if key not in upstream]
    while waiting:
        key, depth = waiting.pop()
        if key in by_id and key not in depths:
            depths[key] = depth
            waiting += [(above, depth + 1) for above in by_id[key].site.above]
    indent = min(30, 170 / max(*depths.values(), 1))
    return {
        key: Node(by_id[key], _MARGIN + round(depth * indent), _MARGIN + row * _ROW)
        for row, (key, depth) in enumerate(reversed(depths.items()))
    }
