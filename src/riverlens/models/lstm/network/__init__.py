"""Train and run networks. `learner` and `training` need PyTorch; running does not."""
