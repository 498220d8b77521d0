"""What `xray demo` runs: the example DAG's pipeline, with no orchestrator and no validation framework."""
