"""What an LSTM's output rests on, how far back it looks, and what its cells hold."""
