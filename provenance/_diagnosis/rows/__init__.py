"""Which rows of each step bear on a failed check."""
