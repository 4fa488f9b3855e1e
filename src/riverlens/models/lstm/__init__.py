"""The LSTM, for one catchment or many."""
