"""The hybrid and the plain forest."""
