"""What the forecasts of trees rest on, and whether that answer can be trusted."""
