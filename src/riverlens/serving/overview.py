"""What the overview says of many places: a verdict, and the places grouped by basin."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from riverlens.clock import duration_words
from riverlens.common.words import count_words, some_words
from riverlens.serving.places import Place

# So many places are taken in at a glance. More are grouped, and can be searched.
MOST_AT_A_GLANCE = 12
# Among more places than this, the quiet ones are folded away, and a map's marks shrink.
MOST_IN_FULL = 60
_UNLINKED = "Other places"


class BasinGroup(NamedTuple):
    """Some places of one basin, with the worst first. Its `id` is its outlet's."""

    id: str
    name: str
    places: list[Place]

    @property
    def counts(self) -> str:
        badges = Counter(place.badge for place in self.places)
        return ", ".join(f"{badge.lower()}: {count}" for badge, count in badges.items())


def by_basin(ranked: Sequence[Place]) -> tuple[list[BasinGroup], list[BasinGroup]]:
    """The places that need attention, and the quiet ones. Each basin ranks as its worst place."""
    outlets = _outlets(ranked)

    def grouped(places: Iterable[Place]) -> list[BasinGroup]:
        groups: dict[str, BasinGroup] = {}
        for place in places:
            group = BasinGroup("", _UNLINKED, [])
            if outlet := outlets.get(place.site.id):
                group = BasinGroup(outlet.site.id, outlet.river or outlet.name, [])
            groups.setdefault(group.id, group).places.append(place)
        return list(groups.values())

    quiet = grouped(place for place in ranked if place.is_quiet)
    return grouped(place for place in ranked if not place.is_quiet), quiet


def _outlets(places: Sequence[Place]) -> dict[str, Place]:
    """The outlet of each site that is linked to another. Of a delta's, the first stands for all."""
    by_id = {place.site.id: place for place in places}
    outlets: dict[str, Place] = {}
    for outlet in sorted(places, key=lambda place: place.site.id):
        waiting = [] if outlet.site.below else [*outlet.site.above]
        while waiting:
            if (site := by_id[waiting.pop()].site).id not in outlets:
                outlets[site.id] = outlet
                waiting += [*site.above, *site.below]
    return outlets


def verdict(ranked: Sequence[Place]) -> list[str]:
    """The whole screen in a few lines, with the worst first."""
    warned: dict[str, list[Place]] = {}
    for place in ranked:
        if place.severity:
            below = ", river below the level," if place.is_below else ""
            warned.setdefault(place.badge + below, []).append(place)
    unseen = {
        "No current forecast": [place for place in ranked if place.is_blind],
        "Gauges in doubt": [place for place in ranked if place.condition == "degraded"],
    }
    lines = [*_naming(warned | unseen, ranked)]
    if not warned:
        lines += _all_clear(ranked)
    lines = lines or ["No warning levels are set"]
    outdated = [place for place in ranked if place.published.is_outdated]
    lines += _naming({"The warning's words are out of date": outdated}, ranked)
    if drafts := sum(bool(place.drafted) for place in ranked):
        lines.append(f"{count_words(drafts, 'draft')} to answer")
    return lines


def _naming(states: dict[str, list[Place]], every: Sequence[Place]) -> Iterator[str]:
    """A line for each state that some place is in. A fourth name is as short as "1 more"."""
    uses = Counter(place.name for place in every)
    for state, places in states.items():
        # A town may have a gauge on each of its rivers.
        names = [place.name if uses[place.name] == 1 else place.notice.title for place in places]
        if names:
            yield f"{state} at {some_words(names, 4 if len(names) == 4 else 3)}"


def _all_clear(places: Sequence[Place]) -> Iterator[str]:
    """It speaks only for the places that have levels and a current forecast."""
    judged = [place.forecast for place in places if place.notice.levels and not place.is_blind]
    if judged:
        horizon = min(forecast.horizon for forecast in judged if forecast)
        within = f" within {duration_words(horizon)}" if horizon else ""
        where = f" at {count_words(len(judged), 'place')}" if len(judged) < len(places) else ""
        yield f"No warning{where}{within}"
