"""Dagster's part of `xray doctor`, run as a program. Its last line is its verdict."""

from __future__ import annotations

import sys
from importlib import import_module

if __name__ == "__main__":
    try:
        import_module("xray_dagster._internals")
    except (ImportError, AttributeError) as error:
        sys.exit(f"it lacks what capture needs ({error}), so jobs will run uncaptured. Use Dagster 1.13.")
    print("it has all that capture needs.")
