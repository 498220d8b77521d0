"""The case of AT&T's paper on enterprise feeds (ICIQ 2004), with made-up files: 1,350 of 86,500 have mismatched MD5s.

Most were sent empty just before the real file, and the first archive took the empty one. The rest went bad on the way.
"""

import tempfile

import numpy as np
import pandas as pd

from provenance.feeds import Feed

FILES, SENT_EMPTY, CORRUPTED = 86_500, 1_280, 70
EMPTY_MD5 = "d41d8cd98f00b204e9800998ecf8427e"
LOCATIONS = {name: {"path": f"/mnt/{name}", "volume": name} for name in ("tape-a", "tape-b")}


def transfer_log(files: int = FILES) -> pd.DataFrame:
    rng = np.random.default_rng(2004)
    seconds = np.sort(rng.integers(0, 60 * 86_400, files))
    received = pd.DataFrame(
        {
            "file": [f"switch{switch:02}/calls_{n:06}.dat" for n, switch in enumerate(rng.integers(0, 40, files))],
            "event": "received",
            "at": pd.Timestamp("2004-01-05", tz="UTC") + pd.to_timedelta(seconds, unit="s"),
            "location": "landing",
            "size": rng.lognormal(15, 0.2, files).astype(int),
            "md5": [rng.bytes(16).hex() for _ in range(files)],
        }
    )
    first, second = (
        received.assign(event="archived", location=name, at=received["at"] + pd.Timedelta(hours=hours))
        for name, hours in zip(LOCATIONS, (1, 2), strict=True)
    )
    early, corrupted = np.split(rng.choice(files, SENT_EMPTY + CORRUPTED, replace=False), [SENT_EMPTY])
    ahead = pd.to_timedelta(rng.integers(5, 90, SENT_EMPTY), unit="s")
    empty = received.loc[early].assign(size=0, md5=EMPTY_MD5, at=received["at"][early] - ahead)
    first.loc[early, ["size", "md5"]] = 0, EMPTY_MD5
    second.loc[corrupted, "md5"] = [rng.bytes(16).hex() for _ in corrupted]
    return pd.concat([empty, received, first, second])


def catalogued(store: str) -> Feed:
    feed = Feed("calls", "/mnt/landing", store=store, locations=LOCATIONS, rules={"archived": True})
    feed.record(transfer_log())
    return feed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(catalogued(folder).check(until="2004-03-05"))
