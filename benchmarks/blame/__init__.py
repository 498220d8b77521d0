"""Fits the weights of the blame model."""
