"""Where tasks run, and how finished ones outlive a stopped run."""
