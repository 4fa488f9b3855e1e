"""Train and run networks. `module`, `learner` and `training` need PyTorch; running does not."""
