"""Measures the control chart, the rules and the planner. docs/feeds.md has the figures."""
