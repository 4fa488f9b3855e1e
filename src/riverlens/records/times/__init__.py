"""From the cells that hold times to instants."""
