"""Scenarios with known faults, and the scoring that every diagnosis benchmark shares."""
