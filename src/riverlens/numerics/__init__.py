"""Array helpers that know nothing of rivers, and the running of compiled kernels."""
