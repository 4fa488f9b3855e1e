"""Channel routing: the flow from upstream, measured and forecast, carried down to the target."""
