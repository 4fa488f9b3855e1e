"""Series that come from a `url`: what to ask for, and the store that keeps the answers."""

from riverlens.records.fetching.source import UrlSource, asking_at_most, fetch_all

__all__ = ["UrlSource", "asking_at_most", "fetch_all"]
