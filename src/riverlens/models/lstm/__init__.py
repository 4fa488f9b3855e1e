"""From one or many catchments' records to trained LSTMs, and from those to runs."""
