"""Series of arrivals, and holes planted in them."""

from pathlib import Path

import numpy as np
import pandas as pd

ZONE = "America/New_York"
SINCE = pd.Timestamp("2026-03-02", tz=ZONE)  # the clocks change in the first week under test
FLIGHTS_SINCE = pd.Timestamp("2013-10-06", tz=ZONE)


def _scheduled(rng, rate):
    return np.maximum(np.round(rate * rng.normal(1, 0.12, len(rate))), 0).astype(int)


def _random(rng, rate):
    return rng.poisson(rate)


# How counts come about, the daily swing, the weekend's share of a working day, and the spread of log sizes.
KINDS = {
    "scheduled, daily and weekly cycle": (_scheduled, 0.6, 0.6, 0.3),
    "random, no cycle": (_random, 0.0, 1.0, 0.3),
    "random, daily and weekly cycle": (_random, 0.35, 0.85, 0.3),
    "random, quiet nights and weekends": (_random, 0.8, 0.5, 0.3),
    "random, sizes vary widely": (_random, 0.0, 1.0, 1.0),
}


def generated(kind, seed, *, per_day=200, weeks=8, weeks_under_test=2):
    counts, swing, weekend, spread = KINDS[kind]
    rng = np.random.default_rng(seed)
    first, last = SINCE - pd.DateOffset(weeks=weeks), SINCE + pd.DateOffset(weeks=weeks_under_test)
    hours = pd.date_range(first, last, freq="h", inclusive="left")
    rate = (1 + swing * np.sin((hours.hour.to_numpy() - 8) * np.pi / 12)) * np.where(hours.day_of_week < 5, 1, weekend)
    arrived = hours.repeat(counts(rng, rate / rate.mean() * per_day / 24))
    arrived += pd.to_timedelta(rng.integers(0, 3600, len(arrived)), unit="s")
    return _frame(arrived, rng.lognormal(13, spread, len(arrived)))


def flights():
    """Each real departure from New York is a file, whose size is the distance flown. Five weeks precede the test."""
    table = pd.read_parquet(Path(__file__).parent.parent / "data" / "nyc_flights.parquet").dropna(subset="dep_delay")
    minutes = table.sched_dep_time // 100 * 60 + table.sched_dep_time % 100 + table.dep_delay
    arrived = pd.DatetimeIndex(table.flight_date + pd.to_timedelta(minutes, unit="min")).tz_localize(ZONE)
    kept = arrived < pd.Timestamp("2013-11-01", tz=ZONE)
    return _frame(arrived[kept], table.distance.to_numpy()[kept])


def hour_of(arrivals):
    return arrivals.arrived.dt.tz_convert("UTC").dt.floor("h")


def with_holes(arrivals, since, seed, *, each=10):
    """Empties some of the hours that have files, and cuts the files of others to a quarter of their size."""
    hours = hour_of(arrivals)
    chosen = hours[hours >= since].drop_duplicates().sort_values()[:-1].sample(2 * each, random_state=seed)
    empty, quartered = chosen[:each], chosen[each:]
    sizes = arrivals["size"].where(~hours.isin(quartered), arrivals["size"] // 4)
    return arrivals.assign(size=sizes)[~hours.isin(empty)], empty, quartered


def _frame(arrived, sizes):
    paths = [f"{number}.csv" for number in range(len(arrived))]
    return pd.DataFrame({"path": paths, "size": sizes.astype(int), "arrived": arrived})
