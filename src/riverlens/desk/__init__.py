"""The forecaster's desk, which the commands and the live page share."""
