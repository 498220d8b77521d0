"""URLs as they may be stored and shown."""

from __future__ import annotations

import re


def without_credentials(url: str) -> str:
    """Cut the user, password and query string from a URL, and from each link of an fsspec chain."""
    if "://" not in url:
        return url
    return "::".join(re.sub(r"(?<=://)[^/]*@|\?.*", "", link) for link in url.split("::"))
