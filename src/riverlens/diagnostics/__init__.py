"""Tables that look into a model of any kind, through `predict` and `attribute` alone."""
