"""`diagnose_table` on real tables, whose columns depend on each other as synthetic ones don't.

python -m benchmarks.tables.real [--seeds 20]
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd

import provenance
from benchmarks.tables.cases import Case, Cause, Mask
from benchmarks.tables.scoring import score_sql

DATA = Path(__file__).parents[1] / "data"
# For each table, the columns in which a cause may name a value, and those in which it may name a tail.
PLANTABLE = {
    "nyc_flights": (["carrier", "origin", "dest", "flight_date"], ["dep_delay", "air_time"]),
    "diamonds": (["cut", "color", "clarity"], ["price", "carat", "depth"]),
    "tx_housing": (["city", "year", "month"], ["sales", "median"]),
    "mlb_batting": (["teamID", "yearID", "lgID"], ["AB", "HR"]),
    "gapminder": (["continent", "year"], ["pop", "lifeExp"]),
}
KEYS = [("nyc_flights", "dest"), ("nyc_flights", "carrier"), ("tx_housing", "city"), ("gapminder", "country")]
RATE, NOISE, FEWEST_ROWS, LARGEST_SHARE = 0.9, 0.002, 30, 0.08


def table(name: str) -> pd.DataFrame:
    return pd.read_parquet(DATA / f"{name}.parquet")


def questions() -> Iterator[tuple[str, pd.DataFrame, pd.Series[bool]]]:
    """These have no planted answer: they are for reading."""
    flights = table("nyc_flights")
    yield "Which flights are cancelled?", flights, flights.dep_delay.isna()
    yield "Which find no airport?", flights, ~flights.dest.isin(table("nyc_airports").faa)
    yield "Which find no plane?", flights, ~flights.tailnum.isin(table("nyc_planes").tailnum)


def planted(name: str, seed: int) -> Case:
    """Up to three causes of one or two terms, which share few rows."""
    frame, random = table(name), np.random.default_rng(seed)
    errors, taken = random.random(len(frame)) < NOISE, np.zeros(len(frame), dtype=bool)
    causes: list[Cause] = []
    for _ in range(2000):
        terms = dict(_terms(frame, *PLANTABLE[name], random))
        held = np.logical_and.reduce(list(terms.values()))
        if not FEWEST_ROWS <= held.sum() <= LARGEST_SHARE * len(frame) or taken[held].mean() > 0.1:
            continue
        if len(terms) > 1 and any(mask.sum() < 1.5 * held.sum() for mask in terms.values()):
            continue
        # Two values of one column are rightly told as one list, which the score would count as a miss.
        named = {sql.split(" ")[0] for sql in terms}
        if any(named == {sql.split(" ")[0] for sql in cause.sql.split(" AND ")} for cause in causes):
            continue
        causes.append(Cause(" AND ".join(terms), np.flatnonzero(held)))
        errors |= held & (random.random(len(frame)) < RATE)
        taken |= held
        if len(causes) > seed % 3:
            break
    return Case(name, frame, errors, causes)


def _terms(
    frame: pd.DataFrame, named: list[str], measured: list[str], random: np.random.Generator
) -> Iterator[tuple[str, Mask]]:
    row = random.integers(len(frame))
    for name in random.choice([*named, *measured], random.integers(1, 3), replace=False):
        column = frame[name]
        if name in named:
            yield f"\"{name}\" = '{column[row]}'", (column == column[row]).to_numpy()
        else:
            edge = column.quantile(random.uniform(0.7, 0.99))
            yield f'"{name}" > {edge}', (column > edge).to_numpy(dtype=bool, na_value=False)


def missing_keys(name: str, key: str, seed: int) -> tuple[pd.DataFrame, list[object]]:
    """Some of the table's rows, and up to eight values of the key that a lookup is to lack."""
    frame, random = table(name), np.random.default_rng(seed)
    frame = frame.sample(min(len(frame), random.choice([1_500, 6_000, 30_000])), random_state=seed)
    while True:
        keys = random.choice(frame[key].dropna().unique().tolist(), random.integers(1, 9), replace=False).tolist()
        if frame[key].isin(keys).sum() >= 10:
            return frame, sorted(keys)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--misses", action="store_true", help="print each answer that isn't the planted one")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    for question, frame, wrong in questions():
        print(f"{question}\n{provenance.diagnose_table(frame, wrong)}\n")
    for name in PLANTABLE:
        scores = []
        for seed in seeds:
            case = planted(name, seed)
            report = provenance.diagnose_table(case.frame, case.errors)
            scores.append(score_sql(case, [feature["sql"] for feature in report.to_dict()["features"]]).f)
            if args.misses and scores[-1] < 1:
                print(f"Seed {seed}: {'; '.join(cause.sql for cause in case.causes)}\n{report}\n")
        print(f"{name}: mean F {fmean(scores):.3f} over {args.seeds} seeds")
    for name, key in KEYS:
        hits = 0
        for seed in seeds:
            frame, keys = missing_keys(name, key, seed)
            report = provenance.diagnose_table(frame, frame[key].isin(keys))
            answer = [feature["properties"] for feature in report.to_dict()["features"]]
            hits += (is_hit := answer == [{key: keys if len(keys) > 1 else keys[0]}])
            if args.misses and not is_hit:
                print(f"Seed {seed}: {keys}\n{report}\n")
        print(f"{name}: exactly the missing values of {key} in {hits} of {args.seeds} seeds")


if __name__ == "__main__":
    main()
