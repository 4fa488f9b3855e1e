"""The steps of a run, and the logs, that flood duty needs."""
