"""Read files, put their series on one clock, and flag faults."""

from riverlens.records.bundle import Note, Records
from riverlens.records.reading import read_records

__all__ = ["Note", "Records", "read_records"]
