"""The kinds of model, each behind the interface of `base`."""
