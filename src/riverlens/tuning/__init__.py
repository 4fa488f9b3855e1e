"""Feature selection and parameter search."""
