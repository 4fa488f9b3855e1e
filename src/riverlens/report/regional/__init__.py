"""The overview of a run of many catchments."""
