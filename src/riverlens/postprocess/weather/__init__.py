"""The stage after the model that turns rain forecasts into hydrographs and bands."""
