"""Forecast river floods from gauges, and say why."""
