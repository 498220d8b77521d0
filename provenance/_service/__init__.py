"""Load, diagnose, save: what the command line and the plugins call."""

from provenance._service.tables import diagnose_table

__all__ = ["diagnose_table"]
