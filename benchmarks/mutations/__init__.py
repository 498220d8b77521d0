"""Generated faults in varied pipelines, to tune the diagnosis on and to test it with. See README.md."""
