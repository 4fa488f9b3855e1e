"""Plumbing that knows nothing of rivers: files, locks, tasks and words."""
