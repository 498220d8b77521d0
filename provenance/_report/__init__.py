"""The report and its renderings. They know only the data that schema.json describes."""

from provenance._report.report import Report

__all__ = ["Report"]
