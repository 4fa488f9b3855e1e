"""The conceptual model: soil, lag, routing and updating, calibrated for forecasts."""
