"""A basin: one study of many sites, in which those upstream pass their forecasts down."""
