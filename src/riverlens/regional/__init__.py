"""One study for many catchments."""
