"""Scans to rain grids, and grids to series. This file imports none of the extra's libraries."""
