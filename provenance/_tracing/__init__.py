"""Capture. The modules here know nodes and the store's index; only `pandas/` knows pandas' internals."""
