"""The most that reading takes on, so that a wrong file is refused before memory runs out."""

from riverlens.errors import InputError

LARGEST_FILE_BYTES = 1_000_000_000
LARGEST_UNPACKED_BYTES = 1_000_000_000
LARGEST_DOCUMENT_BYTES = 300_000_000  # XML and JSON.
LARGEST_SIDE_FILE_BYTES = 50_000_000  # Outlines and the like.
LARGEST_ANSWER_BYTES = 200_000_000  # All pages of one request to a service.
MOST_PAGES = 1_000
MOST_COLUMNS = 5_000
MOST_CELLS = 100_000_000
MOST_SHEET_CELLS = 20_000_000
MOST_STEPS = 10_000_000


def refuse_above(limit: int, size: int, source: str, what: str) -> None:
    if size > limit:
        raise InputError(
            f"{source} has {size:,} {what}, and the limit is {limit:,}. Check that it is the right "
            "file, or split it and list the parts in file = [...]."
        )
