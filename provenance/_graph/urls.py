"""URLs, and text that quotes them, as they may be stored and shown."""

from __future__ import annotations

import re

_SECRET = r"\w*(?:password|passwd|pwd|secret|token|credential|access_key|account_key|api_?key|authorization)\w*"
_LITERAL = r"""[bfr]?(?P<quote>['"])(?:\\.|(?!(?P=quote)).)*(?P=quote)"""
_BARE = r"""(?<==)[^\s;'"(),]+(?=[\s;'"]|$)"""  # inside a connection string; `token=variable,` gives nothing away
_SETTING = re.compile(rf"""(\b{_SECRET}(?:['"]\s*:|\s*=(?!=))\s*)(?:{_LITERAL}|{_BARE})""", re.IGNORECASE)


def without_credentials(url: str) -> str:
    """Cut the user, password and query string from a URL, and from each link of an fsspec chain."""
    if "://" not in url:
        return url
    return "::".join(re.sub(r"(?<=://)[^/]*@|\?.*", "", link) for link in url.split("::"))


def without_secrets(text: str) -> str:
    """Cut the same from every URL in a text, and the values of settings such as `password=...`."""
    text = re.sub(r"""(?<=://)[^\s/'"]*@""", "", text)
    text = re.sub(r"""(://[^\s?'"]*)\?[^\s'"]*""", r"\1", text)
    return _SETTING.sub(lambda found: f"{found[1]}{found['quote'] or ''}…{found['quote'] or ''}", text)
