"""Train, run and look into LSTMs. Importing a module here imports PyTorch; this file does not."""
