"""What lands in each tuning pipeline's folder each day."""

import itertools

import pandas as pd

from benchmarks.faults.model import Day, Inputs, chance, half
from benchmarks.faults.scenarios import flights, table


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


def freight(day: Day) -> Inputs:
    orders = half(table("h_orders").head(2400), day).drop(columns=["o_custkey", "o_comment"])
    orders.columns = ["order_id", "order_date", "priority"]
    lines = table("h_lineitem").drop(columns="l_linestatus")
    lines.columns = ["order_id", "line", "part_id", "quantity", "ship_date", "mode"]
    lines = lines[lines["order_id"].isin(orders["order_id"]) & (lines["line"] <= 3)]
    parts = table("h_part").head(1500).drop(columns=["p_brand", "p_type"])
    parts.columns = ["part_id", "maker", "size", "container"]
    return {
        "lines.csv": lines.assign(part_id=lines["part_id"] % len(parts) + 1),
        "orders.parquet": orders,
        "parts.parquet": parts,
    }


def weather(day: Day) -> Inputs:
    hours = table("nyc_weather").query("month == 10" if day == "today" else "month == 9")
    hours = hours.assign(reading_id=hours.index, at=pd.to_datetime(hours[["year", "month", "day", "hour"]]))
    sent = ["reading_id", "at", "temp", "wind_speed", "precip", "visib"]
    feeds = {f"{origin}.parquet".lower(): feed[sent] for origin, feed in hours.groupby("origin")}
    return feeds | {"limits.csv": pd.DataFrame({"station": ["EWR", "JFK", "LGA"], "crosswind": [13, 17, 15]})}


def households(day: Day) -> Inputs:
    people = half(table("ds_customer").head(4000), day).drop(columns="c_customer_id")
    people.columns = ["person_id", "address_id", "surname", "preferred", "born"]
    addresses = table("ds_customer_address").head(1500).drop(columns="ca_gmt_offset")
    addresses.columns = ["address_id", "city", "state", "zip", "home"]
    kinds = itertools.product(["south", "east", "plains", "rest"], ["young", "adult", "mature", "senior"])
    editions = [(region, bracket, f"edition {n % 5}", 48 + 8 * (n % 3)) for n, (region, bracket) in enumerate(kinds)]
    return {
        "people.csv": people.assign(address_id=people["address_id"] % len(addresses) + 1),
        "addresses.csv": addresses,
        "closed.csv": pd.DataFrame({"closed_state": ["AK", "MT", "ND", "NE", "MS"]}),
        "editions.csv": pd.DataFrame(editions, columns=["region", "bracket", "edition", "pages"]),
    }


def refunds(day: Day) -> Inputs:
    returns = table("ds_store_returns").head(4000).iloc[:, 2:]
    returns.columns = ["store", "reason", "units", "amount"]
    faults = ["customer", "supplier", "carrier", "shop", "shop"]
    return {
        "returns.csv": half(returns.assign(return_id=returns.index), day),
        "reasons.csv": pd.DataFrame({"reason": range(1, 34), "fault": [faults[n % 5] for n in range(33)]}),
    }


def takings(day: Day) -> Inputs:
    sales = table("ds_web_sales_1999q4").dropna().sample(4000, random_state=0).sort_index()
    sales.columns = ["sale_date", "second", "item_id", "quantity", "gross"]
    dates = pd.Timestamp("1999-10-01") + pd.to_timedelta(sales["sale_date"] - sales["sale_date"].min(), "D")
    items = table("ds_item")[["i_item_sk", "i_category", "i_current_price"]].dropna()
    items.columns = ["item_id", "category", "list_price"]
    items = items[items["item_id"].isin(sales["item_id"])]
    sales = half(sales.assign(sale_date=dates, sale_id=sales.index), day)
    drafts = sales[sales["sale_date"].dt.dayofweek == 0].assign(gross=0.0, state="draft")
    return {"sales.parquet": pd.concat([drafts, sales.assign(state="paid")]), "items.csv": items}
