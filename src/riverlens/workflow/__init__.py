"""Run, save, load and forecast."""
