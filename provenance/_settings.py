"""Reads settings from the environment. docs/configuration.md lists them."""

from __future__ import annotations

import os

from provenance._errors import InputError


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() not in ("", "0", "false", "no")


def whole_number(variable: str, default: int, least: int = 0) -> int:
    text = os.environ.get(variable, "").strip() or str(default)
    if not text.isdecimal() or int(text) < least:
        raise InputError(f"{variable} must be a whole number, {least} or more, not {text!r}.")
    return int(text)
