"""`riverlens radar`."""


def radar() -> None:
    """Turn raw scans into rain grids."""
