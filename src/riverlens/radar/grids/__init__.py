"""Rain grids as inputs: from files to a catchment's frames, and from frames to series."""
