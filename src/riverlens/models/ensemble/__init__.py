"""The default model: the hybrid and the conceptual model, combined."""
