"""Forecasts that come from outside: of the weather, of another model, or of a what-if."""
