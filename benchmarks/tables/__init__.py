"""Tables with planted causes, for `provenance.diagnose_table`. See README.md."""
