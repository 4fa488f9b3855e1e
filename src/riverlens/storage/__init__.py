"""Save and open run folders, so that a failure loses nothing."""
