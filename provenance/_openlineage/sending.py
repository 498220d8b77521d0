"""Hands events to the configured transport, and waits no longer than it is told to."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def is_asked_for() -> bool:
    is_disabled = os.environ.get("OPENLINEAGE_DISABLED", "").strip().lower() == "true"
    return not is_disabled and (_in_environment() or any(file.is_file() for file in _files()))


def is_configured() -> bool:
    """Asked without importing the client, which takes most of a second and would print events if given no transport."""
    if not is_asked_for() or find_spec("openlineage") is None or find_spec("openlineage.client") is None:
        return False
    return _in_environment() or _in_file()


def default_client() -> Any:
    from openlineage.client import OpenLineageClient

    return OpenLineageClient()


def send(make_client: Callable[[], Any], events: Sequence[object], seconds: float) -> str | None:
    """What went wrong, if anything. The first failure ends the sending."""
    problem: str | None = f"the backend took more than {seconds:.1f} s"
    given_up = threading.Event()

    def work() -> None:
        nonlocal problem
        try:
            client = make_client()
            for event in events:
                if given_up.is_set():
                    return
                client.emit(event)
            if client.close(seconds):  # transports that queue events deliver them now
                problem = None
        except Exception as error:  # noqa: BLE001
            problem = type(error).__name__  # its text may hold the backend's URL, with a key

    # Transports block and retry for up to 39 s, and can't be interrupted. A daemon thread can be left behind.
    thread = threading.Thread(target=work, name="pipeline-xray-openlineage", daemon=True)
    thread.start()
    thread.join(seconds)
    given_up.set()
    return problem


def _in_environment() -> bool:
    prefixes = ("OPENLINEAGE_URL", "OPENLINEAGE__TRANSPORT")
    return any(value and name.startswith(prefixes) for name, value in os.environ.items())


def _files() -> list[Path]:
    named = os.environ.get("OPENLINEAGE_CONFIG") or "openlineage.yml"
    return [Path(named), Path("openlineage.yml"), Path("~/.openlineage/openlineage.yml").expanduser()]


def _in_file() -> bool:
    import yaml  # the client's own dependency

    settings = yaml.safe_load(next(file for file in _files() if file.is_file()).read_bytes())
    return bool(settings and settings.get("transport"))
