"""The pipelines that diagnosis may be tuned on, and what lands in their folders each day."""

from pathlib import Path

import pandas as pd

from benchmarks.faults.model import Day, Flow, Inputs, chance, half
from benchmarks.faults.scenarios import flights, table
from benchmarks.mutations.model import Pipeline

HERE = Path(__file__).resolve().parent


def claims(day: Day) -> Inputs:
    legs = flights(day).sample(3000, random_state=1).sort_index()
    legs["flight_date"] = legs["flight_date"].dt.strftime("%d/%m/%Y")
    legs["carrier"] = legs["carrier"].mask((legs["origin"] == "LGA") & chance(legs, 0.2), legs["carrier"].str.lower())
    return {"flights.csv": legs, "planes.csv": table("nyc_planes"), "airlines.csv": table("nyc_airlines")}


def fleet(day: Day) -> Inputs:
    legs = flights(day).query("flight_date.dt.day <= 4")
    provisional = legs.query("origin == 'JFK' and flight_date.dt.day == 2").assign(air_time=None, dep_delay=0.0)
    feed = pd.concat([provisional.assign(status="planned"), legs.assign(status="final")])
    return {"legs.csv": feed, "planes.parquet": table("nyc_planes")}


def offers(day: Day) -> Inputs:
    stones = half(table("diamonds"), day).drop(columns=["x", "y", "z"])
    south = chance(stones, 0.35, seed=1)
    grades = ["SI1", "VS2", "VS1", "VVS2", "VVS1"]
    fees = [(c, s, 30 + 8 * i + extra) for i, c in enumerate(grades) for s, extra in (("north", 0), ("south", 5))]
    return {
        "north.csv": stones[~south],
        "south.csv": stones[south].assign(price=lambda d: d["price"].map("${:,}".format)),
        "fees.csv": pd.DataFrame(fees, columns=["clarity", "seller", "fee"]),
    }


def housing(day: Day) -> Inputs:
    sales = table("tx_housing").query("2005 <= year <= 2009" if day == "today" else "year <= 2004")
    return {"sales.csv": sales.fillna({"listings": -1, "inventory": -1})}


def batting(day: Day) -> Inputs:
    seasons = "2014 <= yearID <= 2016" if day == "today" else "2011 <= yearID <= 2013"
    return {
        "batting.csv": table("mlb_batting").query(seasons),
        "salaries.csv": table("mlb_salaries").query(seasons),
        "teams.csv": table("mlb_teams"),
        "people.csv": table("mlb_people"),
    }


def heating(day: Day) -> Inputs:
    def readings(name: str, first_id: int) -> pd.DataFrame:
        hours = table(name).assign(reading_id=lambda d: first_id + 2 * d.index, at=lambda d: pd.to_datetime(d["date"]))
        return hours[(hours["at"].dt.hour % 2 == 0) & (hours["at"].dt.day_of_year % 2 == (day == "today"))]

    south = readings("temps_sf", 1).assign(tenths=lambda d: ((d["temp"] - 32) / 0.18).round())
    months = range(1, 13)
    tariffs = [
        (c, m, base + abs(m - 7) / 100) for c, base in (("Seattle", 0.1), ("San Francisco", 0.2)) for m in months
    ]
    return {
        "seattle.csv": readings("temps_seattle", 0).drop(columns="at"),
        "san_francisco.parquet": south[["reading_id", "at", "tenths"]],
        "tariffs.csv": pd.DataFrame(tariffs, columns=["city", "month", "tariff"]),
    }


def clinic(day: Day) -> Inputs:
    plans = [(0, "free", 1, 140), (25, "quarter", 1, 85), (50, "half", 1, 70), (95, "major", 1, 40)]
    plans += [(100, "individual", 1, 30), (25, "quarter", 2, 95)]
    return {
        "members.csv": half(table("rand_hie"), day),
        "plans.csv": pd.DataFrame(plans, columns=["coinsurance", "plan", "version", "premium"]),
    }


def fertility(day: Day) -> Inputs:
    wide = table("wb_fertility").rename(columns={"Country Name": "country", "Country Code": "code"})
    years = map(str, range(1985, 2010) if day == "today" else range(1960, 1985))
    return {"fertility.csv": wide[["country", "code", *years]], "economies.parquet": table("gapminder")}


def airfields(day: Day) -> Inputs:
    every = table("us_airports").dropna()
    fields = half(every, day).assign(place=lambda d: d["city"].str.upper() + ", " + d["state"], revision=2)
    feet = table("nyc_airports").set_index("faa")["alt"].map("{} ft".format)
    fields["elevation"] = fields["iata"].map(feet)
    superseded = fields[fields["state"].isin(["OH", "GA"])].assign(revision=1, name="Unnamed")
    states = sorted(set(every["state"]) - {"NE", "VT"})
    return {
        "airfields.csv": pd.concat([superseded, fields]).drop(columns=["city", "state", "country"]),
        "offices.csv": pd.DataFrame({"covers": states, "office": [f"office {n % 7}" for n in range(len(states))]}),
    }


PIPELINES = [
    Pipeline(
        Flow(
            HERE / "delay_claims.py",
            claims,
            ("flight_id",),
            (('flights["arr_delay"].notna()', '~flights["arr_delay"].isna()'), (".dt.dayofweek", ".dt.weekday")),
        ),
        grains=(("flight_id",), ("tailnum",), ("carrier",)),
    ),
    Pipeline(
        Flow(
            HERE / "fleet_usage.py",
            fleet,
            ("tailnum",),
            (
                ('.query("seats >= 50")', '.loc[lambda d: d["seats"] >= 50]'),
                ("usage.merge(planes,", "pd.merge(usage, planes,"),
            ),
        ),
        grains=(("flight_id",), ("tailnum",)),
    ),
    Pipeline(
        Flow(
            HERE / "diamond_quotes.py",
            offers,
            ("stone_id",),
            (
                ('offers["depth"].between(58, 64)', '(offers["depth"] >= 58) & (offers["depth"] <= 64)'),
                ("south], ignore_index=True)", "south]).reset_index(drop=True)"),
            ),
        ),
        grains=(("stone_id",), ("clarity", "seller")),
    ),
    Pipeline(
        Flow(
            HERE / "housing_trends.py",
            housing,
            ("city", "year", "month"),
            (('df["volume"] / df["sales"]', 'df["volume"].div(df["sales"])'), ("lower=0, upper=60000", "0, 60000")),
        ),
        grains=(("city", "year", "month"),),
    ),
    Pipeline(
        Flow(
            HERE / "batting_value.py",
            batting,
            ("playerID", "yearID"),
            (
                ("stints.AB > 20", 'stints["AB"] >= 21'),
                ('on=["yearID", "teamID"])', 'on=["teamID", "yearID"], how="inner")'),
            ),
        ),
        grains=(("playerID", "yearID", "stint"), ("playerID", "yearID"), ("yearID", "teamID"), ("playerID",)),
    ),
    Pipeline(
        Flow(
            HERE / "heating_demand.py",
            heating,
            ("city", "day"),
            ((".dt.normalize()", '.dt.floor("D")'), ('readings["celsius"] < 6', 'readings["celsius"].lt(6)')),
        ),
        grains=(("reading_id",), ("city", "day"), ("city", "month")),
    ),
    Pipeline(
        Flow(
            HERE / "clinic_billing.py",
            clinic,
            ("member_id",),
            (
                ("amount = amount * 0.8", "amount *= 0.8"),
                ('members[members["owed"] >= 100]', 'members.query("owed >= 100")'),
            ),
        ),
        grains=(("member_id",), ("coinsurance",)),
    ),
    Pipeline(
        Flow(
            HERE / "fertility_periods.py",
            fertility,
            ("country", "period"),
            (
                ('yearly["births"].lt(2.1)', 'yearly["births"] < 2.1'),
                ("periods.merge(economies,", "pd.merge(periods, economies,"),
            ),
        ),
        grains=(("country", "year"), ("country", "period"), ("country",)),
    ),
    Pipeline(
        Flow(
            HERE / "airport_directory.py",
            airfields,
            ("iata",),
            (('.str.split(",").str[0]', '.str.partition(",")[0]'), ('subset=["iata"]', '"iata"')),
        ),
        grains=(("iata",), ("covers",)),
    ),
]
