"""Where the traces' rain comes from: weather forecasts, or what followed similar moments."""
