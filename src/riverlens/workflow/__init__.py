"""Conduct a run on one river, and its forecasts. The methods lie in the packages below."""
