"""A reservoir as a site: the traces of its inflow, routed through the lake."""
