"""Another model's forecasts of the target, corrected and blended with the run's own."""
