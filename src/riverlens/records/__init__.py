"""Read files, put their series on one clock, and flag faults."""

from riverlens.records.bundle import Detail, Details, Note, Records
from riverlens.records.outlook import Outlook
from riverlens.records.plan import Plan
from riverlens.records.rating import Rating, read_rating
from riverlens.records.reading import input_files, read_records
from riverlens.records.timeline import coverage, coverage_timeline, notes_table

__all__ = [
    "Detail",
    "Details",
    "Note",
    "Outlook",
    "Plan",
    "Rating",
    "Records",
    "coverage",
    "coverage_timeline",
    "input_files",
    "notes_table",
    "read_rating",
    "read_records",
]
