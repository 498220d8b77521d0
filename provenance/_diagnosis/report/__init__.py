"""Puts the results in the form that `_report/schema.json` describes."""
