"""Choose features and settings on the folds."""
