"""Rain that is yet to fall: where its traces come from, and the river's response to them."""
