"""Watches the files that a pipeline is fed: a catalog, a control chart, rules and replication plans."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from provenance.feeds._chart import control_chart
    from provenance.feeds._feed import Feed
    from provenance.feeds._settings import Rule

__all__ = ["Feed", "Rule", "control_chart"]

_HOMES = {"Feed": "_feed", "Rule": "_settings", "control_chart": "_chart"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'provenance.feeds' has no attribute {name!r}")
    return getattr(import_module(f"provenance.feeds.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
