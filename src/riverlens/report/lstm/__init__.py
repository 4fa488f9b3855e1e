"""The sections and figures that come from an LSTM's tables."""
