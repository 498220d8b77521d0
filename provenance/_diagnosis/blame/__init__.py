"""Decides which step made those rows wrong."""
