"""riverlens beside its peers, for skill and for speed."""
