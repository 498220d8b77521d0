"""The pipelines that are kept aside. Whoever tunes the diagnosis must not read this folder."""

from pathlib import Path

import pandas as pd

from benchmarks.faults.model import Day, Flow, Inputs, chance, half
from benchmarks.faults.scenarios import flights, table
from benchmarks.mutations.model import Pipeline

HERE = Path(__file__).resolve().parent


def departures(day: Day) -> Inputs:
    legs = flights(day).query("8 <= flight_date.dt.day <= 19").sample(3500, random_state=2).sort_index()
    clock = legs.pop("sched_dep_time")
    legs["scheduled"] = [f"{time // 100:02}:{time % 100:02}" for time in clock]
    weather = table("nyc_weather").query(f"month == {10 if day == 'today' else 9} and 8 <= day <= 19")
    return {"departures.parquet": legs, "weather.csv": weather}


def fuel(day: Day) -> Inputs:
    legs = flights(day).query("22 <= flight_date.dt.day <= 24")
    return {
        "early.csv": legs.query("sched_dep_time < 1400"),
        "late.csv": legs.query("sched_dep_time >= 1300"),
        "fleet.csv": table("nyc_planes"),
        "places.csv": table("nyc_airports"),
    }


def pitching(day: Day) -> Inputs:
    players = table("mlb_people").assign(debut=lambda d: pd.to_datetime(d["debut"]).dt.strftime("%m/%d/%Y"))
    return {
        "pitching.csv": table("mlb_pitching").query("yearID >= 2013" if day == "today" else "yearID < 2013"),
        "players.csv": players[players["playerID"].isin(table("mlb_pitching")["playerID"])],
        "clubs.csv": table("mlb_teams"),
    }


def vault(day: Day) -> Inputs:
    stones = half(table("diamonds"), day)
    rates = pd.DataFrame({"currency": ["EUR", "GBP", "CHF"], "rate": [1.1, 1.3, 1.15]})
    stones["currency"] = (stones["stone_id"] % 40).map({0: "CHF", 1: "GBP", 2: "GBP", 3: "EUR", 4: "EUR"}).fillna("USD")
    stones["amount"] = (stones["price"] / stones["currency"].map(rates.set_index("currency")["rate"]).fillna(1)).round()
    stones["grade"] = stones["color"].mask(chance(stones, 0.02, seed=3), stones["color"].str.lower())
    stones["grade"] += "-" + stones["clarity"]
    stones["counted"] = pd.Timestamp("2024-03-05" if day == "today" else "2024-03-04")
    stale = stones.query("cut == 'Fair'").assign(counted=pd.Timestamp("2024-02-01"), amount=lambda d: d["amount"] * 0.9)
    counts = pd.concat([stones, stale]).drop(columns=["price", "color", "clarity", "x", "y", "z"])
    return {"counts.parquet": counts, "rates.csv": rates}


def meat(day: Day) -> Inputs:
    wide = table("us_meat").query("date >= '1995'" if day == "today" else "'1966' <= date < '1995'")
    long = wide.melt("date", var_name="product", value_name="pounds")
    long["product"] = long["product"].str.replace("_", " ").str.capitalize()
    red = [("beef", 0.7), ("veal", 0.83), ("pork", 0.78), ("lamb_and_mutton", 0.89)]
    yields = [(*row, "red") for row in red] + [("broilers", 0.86, "poultry"), ("turkey", 0.79, "poultry")]
    return {"production.csv": long, "yields.csv": pd.DataFrame(yields, columns=["product", "share", "family"])}


def payroll(day: Day) -> Inputs:
    contracts = table("mlb_salaries").query("2013 <= yearID <= 2015" if day == "today" else "2010 <= yearID <= 2012")
    text = contracts["salary"].astype(str)
    contracts = contracts.assign(salary=text.mask(contracts["teamID"] == "TOR", text + " USD"))
    return {"contracts.csv": contracts, "clubs.parquet": table("mlb_teams"), "people.csv": table("mlb_people")}


PIPELINES = [
    Pipeline(
        Flow(
            HERE / "weather_delays.py",
            departures,
            ("origin", "flight_date", "shift"),
            (
                ('departures[departures["dep_delay"].notna()]', 'departures.dropna(subset=["dep_delay"])'),
                (".clip(0, 120)", ".clip(lower=0, upper=120)"),
            ),
        ),
        grains=(
            ("flight_id",),
            ("origin", "flight_date", "hour"),
            ("origin", "month", "day", "hour"),
            ("origin", "flight_date", "shift"),
        ),
    ),
    Pipeline(
        Flow(
            HERE / "fuel_uplift.py",
            fuel,
            ("flight_id",),
            (('f["alt"].gt(1000)', '(f["alt"] > 1000)'), ('on="tailnum"', 'on=["tailnum"]')),
        ),
        grains=(("flight_id",), ("tailnum",), ("faa",)),
    ),
    Pipeline(
        Flow(
            HERE / "pitching_staff.py",
            pitching,
            ("yearID", "teamID", "role"),
            (
                ('lines.loc[lines["innings"] >= 5]', 'lines[lines["IPouts"] >= 15]'),
                ("pd.merge(lines, players,", "lines.merge(players,"),
            ),
        ),
        grains=(("playerID", "yearID", "stint"), ("yearID", "teamID", "role"), ("yearID", "teamID"), ("playerID",)),
    ),
    Pipeline(
        Flow(
            HERE / "vault_stock.py",
            vault,
            ("line", "color", "clarity"),
            (('stock["table"] > 61', 'stock["table"].gt(61)'), ("stock.merge(rates,", "pd.merge(stock, rates,")),
        ),
        grains=(("stone_id",), ("line", "color", "clarity"), ("currency",)),
    ),
    Pipeline(
        Flow(
            HERE / "meat_supply.py",
            meat,
            ("product", "date"),
            (
                ('data[data["retail"] > 8]', 'data.query("retail > 8")'),
                ('data["pounds"] * data["share"]', 'data["share"] * data["pounds"]'),
            ),
        ),
        grains=(("product", "date"), ("product",)),
    ),
    Pipeline(
        Flow(
            HERE / "payroll_tax.py",
            payroll,
            ("playerID", "yearID", "teamID"),
            (("rate += 0.03", "rate = rate + 0.03"), ('on=["teamID", "yearID"]', 'on=["yearID", "teamID"]')),
        ),
        grains=(("playerID", "yearID", "teamID"), ("yearID", "teamID"), ("playerID",)),
    ),
]
