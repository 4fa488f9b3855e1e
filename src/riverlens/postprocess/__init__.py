"""What any model's forecasts get from its out-of-fold errors: bands, a backup and scenarios."""
