def compare() -> None:
    """Set runs side by side."""
