"""The scenarios: the fifteen of WhyFlow's Table 2, then faults of other kinds on real flight data."""

from pathlib import Path

import pandas as pd

from benchmarks.faults.model import (
    Day,
    Flow,
    Inputs,
    PaperRanks,
    Rule,
    Scenario,
    Witness,
    chance,
    code_fault,
    data_fault,
    half,
)

HERE = Path(__file__).resolve().parent
PIPELINES = HERE / "pipelines"


def table(name: str) -> pd.DataFrame:
    return pd.read_parquet(HERE.parent / "data" / f"{name}.parquet")


# The paper's flows. W4 is also grouped by day and W6 by week: at the paper's grain, no final row would be correct.

W1 = Flow(
    PIPELINES / "store_returns.py",
    lambda day: {
        "store_returns.parquet": half(table("ds_store_returns"), day),
        "date_dim.parquet": table("ds_date_dim"),
        "store.parquet": table("ds_store"),
        "customer.parquet": table("ds_customer").query("c_customer_sk <= 20000"),
    },
    key=("c_customer_id", "s_store_id"),
    refactors=(
        ('dates[dates["d_year"] == 2000]', 'dates.query("d_year == 2000")'),
        ("returns.merge(dates, left_on", 'pd.merge(returns, dates, how="inner", left_on'),
    ),
)
W2 = Flow(
    PIPELINES / "location_sales.py",
    lambda day: {
        "catalog_sales.parquet": half(table("ds_catalog_sales"), day),
        "customer.parquet": table("ds_customer"),
        "customer_address.parquet": table("ds_customer_address"),
        "date_dim.parquet": table("ds_date_dim"),
    },
    key=("ca_state", "ca_city", "ca_zip"),
    refactors=(
        ("sales.dropna()", "sales[sales.notna().all(axis=1)]"),
        ("customers.merge(territory,", 'customers.merge(territory, validate="many_to_one",'),
    ),
)
W3 = Flow(
    PIPELINES / "brand_sales.py",
    lambda day: {
        **{f"{c}_sales.parquet": half(table(f"ds_{c}_sales_1999q4"), day) for c in ("web", "catalog", "store")},
        "date_dim.parquet": table("ds_date_dim"),
        "item.parquet": table("ds_item"),
        "time_dim.parquet": table("ds_time_dim"),
    },
    key=("i_brand_id", "i_brand", "t_hour", "t_minute"),
    refactors=(
        ('dates.query("d_year == 1999 and d_moy == 11")', 'dates[dates["d_date"].between("1999-11-01", "1999-11-30")]'),
        ("pd.concat(channels, ignore_index=True)", "pd.concat(channels).reset_index(drop=True)"),
    ),
)
W4 = Flow(
    PIPELINES / "customer_requests.py",
    lambda day: {"orders.parquet": half(table("h_orders"), day), "customer.parquet": table("h_customer")},
    key=("country_code", "o_orderdate"),
    refactors=((".str[:2]", ".str.slice(0, 2)"), ("pd.merge(requests, customers,", "requests.merge(customers,")),
)
W5 = Flow(
    PIPELINES / "part_suppliers.py",
    lambda day: {"partsupp.parquet": half(table("h_partsupp"), day), "part.parquet": table("h_part")},
    key=("p_brand", "p_type", "p_size"),
    refactors=(('parts.p_brand != "Brand#45"', '~parts.p_brand.isin(["Brand#45"])'), (">= 500", "> 499")),
)
W6 = Flow(
    PIPELINES / "container_status.py",
    lambda day: {"lineitem.parquet": half(table("h_lineitem"), day), "part.parquet": table("h_part")},
    key=("p_container", "ship_week", "status"),
    refactors=((".dt.weekday", ".dt.dayofweek"), ('items["l_linestatus"] == "F"', 'items["l_linestatus"] != "O"')),
)


def paper(
    name: str, ranks: PaperRanks, flow: Flow, old: str, new: str, *witnesses: Witness, all_bad: bool = False
) -> Scenario:
    return Scenario(name, flow, (code_fault(old, new, *witnesses),), needs_baseline=all_bad, paper=ranks)


RETURN = ("sr_customer_sk", "sr_store_sk")
LINE = ("l_orderkey", "l_linenumber")

# fmt: off
PAPER = [
    paper("W1-JStore", (10, 1), W1, 'stores, how="inner"', 'stores, how="outer"',
          Witness("join_with_store", "stage/with_store.parquet", RETURN, "s_store_id IS NULL")),
    paper("W1-JCust", (8, 2), W1, 'customers, how="inner"', 'customers, how="outer"',
          Witness("join_with_customer", "stage/with_customer.parquet", (*RETURN, "c_customer_sk"),
                  "sr_customer_sk IS NULL")),
    paper("W1-CStore", (14, 11), W1, 'right_on="s_store_sk"', 'right_on="s_company_id"',
          Witness("join_with_store", "stage/with_store.parquet", (*RETURN, "s_store_sk"), "sr_store_sk <> s_store_sk")),
    # Every final row is wrong, so some of them labelled look just like a control.
    paper("W1-CCust", (39, 20), W1, 'left_on="sr_customer_sk"', 'left_on="s_market_id"',
          Witness("join_with_customer", "stage/with_customer.parquet", (*RETURN, "c_customer_sk"),
                  "sr_customer_sk <> c_customer_sk"), all_bad=True),
    # Georgia's 30xxx addresses belong in the report anyway, so a predicate may keep them or leave them out.
    paper("W2-Zip", (2, 1), W2, 'startswith("80")', 'startswith(("80", "30"))',
          Witness("select_zip_codes", "stage/by_zip.parquet", ("ca_address_sk",), "ca_zip LIKE '30%'"),
          Witness("select_zip_codes", "stage/territory.parquet", ("ca_address_sk",),
                  "ca_zip LIKE '30%' AND ca_state <> 'GA'")),
    paper("W2-State", (6, 1), W2, '"WA"]', '"WA", "CT"]',
          Witness("select_states", "stage/by_state.parquet", ("ca_address_sk",), "ca_state = 'CT'")),
    paper("W2-Quarter", (8, 3), W2, '["d_qoy"] == 2', '["d_qoy"] <= 2',
          Witness("select_quarter", "stage/dates.parquet", ("d_date_sk",), "d_qoy = 1")),
    paper("W3-Manager", (6, 1), W3, "i_manager_id == 1", "i_manager_id <= 2",
          Witness("select_manager", "stage/managed_items.parquet", ("i_item_sk",), "NOT i_manager_id = 1")),
    paper("W3-Meal", (3, 1), W3, '.isin(["breakfast", "dinner"])', ' != "lunch"',
          Witness("select_meal_times", "stage/times.parquet", ("t_time_sk",), "t_meal_time IS NULL")),
    paper("W4-Code", (9, 5), W4, "between(10, 19)", "between(10, 99)",
          Witness("select_countries", "stage/selected_customers.parquet", ("c_custkey",), "country_code >= 20")),
    # The paper's sample explanations for W4-Comment and W6-Size select every row; ours leave the good ones out.
    paper("W4-Comment", (67, 20), W4, "~deposits & special", "deposits | special",
          Witness("select_requests", "stage/requests.parquet", ("o_orderkey",), "o_comment LIKE '%deposits%'")),
    paper("W5-Type", (5, 1), W5, '"SMALL ANODIZED"', '"SMALL"',
          Witness("select_types", "stage/by_type.parquet", ("p_partkey",), "p_type NOT LIKE '%ANODIZED%'")),
    paper("W5-Size", (6, 1), W5, "36, 41]", "36, 41, 42]",
          Witness("select_sizes", "stage/by_size.parquet", ("p_partkey",), "p_size >= 42")),
    paper("W6-Ship", (8, 2), W6, '["RAIL"]', '["RAIL", "SHIP", "TRUCK"]',
          Witness("select_ship_modes", "stage/by_mode.parquet", LINE, "NOT l_shipmode = 'RAIL'")),
    paper("W6-Size", (6, 2), W6, '>= 5) & (items["p_size"] <= 26', '< 6) | (items["p_size"] > 26',
          Witness("select_sizes", "stage/by_size.parquet", LINE, "p_size < 5 OR p_size > 26"),
          Witness("select_sizes", "stage/by_size.parquet", LINE, "p_size BETWEEN 6 AND 26", dropped=True)),
]
# fmt: on


# Flights. The baseline is September and today's run is October, so the data also drifts for innocent reasons.


def flights(day: Day) -> pd.DataFrame:
    return table("nyc_flights").query("flight_date.dt.month == 10" if day == "today" else "flight_date.dt.month == 9")


COSTS = Flow(
    PIPELINES / "flight_costs.py",
    lambda day: {
        **{f"{origin}.csv".lower(): feed for origin, feed in flights(day).groupby("origin")},
        **{f"{name}.csv": table(f"nyc_{name}") for name in ("planes", "airlines", "airports")},
    },
    key=("flight_id",),
    refactors=(
        ('flights[flights["air_time"].notna()]', 'flights.dropna(subset=["air_time"])'),
        ("legs[columns]", "legs.loc[:, columns]"),
    ),
)
ROUTES = Flow(
    PIPELINES / "route_punctuality.py",
    lambda day: {"flights.csv": flights(day), "weather.csv": table("nyc_weather")},
    key=("flight_date", "origin", "dest"),
    refactors=(
        ('flights["arr_delay"].notna()', '~flights["arr_delay"].isna()'),
        ('on=["origin", "flight_date"], how="left"', 'on=["flight_date", "origin"], how="left", validate="m:1"'),
    ),
)


def hundredfold(inputs: Inputs) -> Inputs:
    feed = inputs["flights.csv"]
    feed.loc[chance(feed, 0.01, seed=1), "air_time"] *= 100
    return {"flights.csv": feed}


def kilometres(inputs: Inputs) -> Inputs:
    feed = inputs["lga.csv"]
    switched = feed["flight_date"] >= "2013-10-21"
    feed.loc[switched, "distance"] = (feed["distance"] * 1.609).round().astype(int)
    return {"lga.csv": feed}


def epoch_dates(inputs: Inputs) -> Inputs:
    feed = inputs["jfk.csv"]
    feed.loc[chance(feed, 0.03, seed=2), "flight_date"] = pd.Timestamp("1970-01-01")
    return {"jfk.csv": feed}


def merged_airlines(inputs: Inputs) -> Inputs:
    renamed = pd.DataFrame({"carrier": ["FL", "US"], "airline": ["Southwest (AirTran)", "American (US Airways)"]})
    return {"airlines.csv": pd.concat([inputs["airlines.csv"], renamed])}


def untidy_codes(inputs: Inputs) -> Inputs:
    feed = inputs["ewr.csv"]
    untidy = feed["carrier"].replace({"B6": "b6", "DL": "DL ", "WN": "wn"})
    feed.loc[chance(feed, 0.6, seed=3), "carrier"] = untidy
    return {"ewr.csv": feed}


def seatless_planes(inputs: Inputs) -> Inputs:
    planes = inputs["planes.csv"]
    planes.loc[planes["manufacturer"] == "CANADAIR", "seats"] = 0
    return {"planes.csv": planes}


FLIGHT = ("flight_id",)

# fmt: off
FLIGHTS = [
    Scenario("source-100x", ROUTES, (data_fault(
        hundredfold, Witness("load_flights", "stage/flights.parquet", FLIGHT, "air_time > 1000")),)),
    Scenario("unit-change", COSTS, (data_fault(
        kilometres,
        Witness("load_flights", "stage/flights.parquet", FLIGHT, "origin = 'LGA' AND flight_date >= '2013-10-21'")),)),
    Scenario("default-date", COSTS, (data_fault(
        epoch_dates, Witness("load_flights", "stage/flights.parquet", FLIGHT, "flight_date = '1970-01-01'")),),
        Rule("flight_date is in 2013", lambda final: final["flight_date"].dt.year != 2013)),
    # Both rows of a repeated key, or only the newer one.
    Scenario("duplicate-key", COSTS, (data_fault(
        merged_airlines,
        Witness("add_airline", "stage/with_airline.parquet", ("carrier",), "carrier IN ('FL', 'US')"),
        Witness("add_airline", "stage/with_airline.parquet", ("airline",), "airline LIKE '%(%'")),),
        Rule("flight_id is unique", lambda final: final["flight_id"].duplicated(keep=False))),
    # Either the task that read the keys or the join that can't match them is a fair place for the repair.
    Scenario("key-format", COSTS, (data_fault(
        untidy_codes,
        Witness("load_flights", "stage/flights.parquet", FLIGHT, "carrier IN ('b6', 'DL ', 'wn')"),
        Witness("add_airline", "stage/with_airline.parquet", FLIGHT, "airline IS NULL")),),
        Rule("airline is set", lambda final: final["airline"].isna())),
    Scenario("inner-join-drop", COSTS, (code_fault(
        'on="dest", how="left"', 'on="dest"',
        Witness("add_destination", "stage/with_destination.parquet", FLIGHT,
                "dest IN ('BQN', 'PSE', 'SJU', 'STT')", dropped=True)),), missing=True),
    # The rows that go into the mean, or the groups that come out.
    Scenario("aggregate-input", ROUTES, (code_fault(
        '["delay"] = flights["arr_delay"]', '["delay"] = flights["arr_delay"].fillna(0)',
        Witness("summarise_routes", "stage/classified.parquet", FLIGHT, "arr_delay IS NULL",
                truth=lambda rows: ~rows["completed"]),
        Witness("summarise_routes", "stage/routes.parquet", ROUTES.key, "flown < scheduled")),)),
    Scenario("mid-task-assign", COSTS, (code_fault(
        '"voucher"] = 25.0', '"voucher"] = 250.0',
        Witness("estimate_costs", "stage/costed.parquet", FLIGHT, "arr_delay >= 30 AND distance > 1500")),)),
    Scenario("two-faults", COSTS, (
        code_fault(".clip(lower=0)", ".clip(lower=0, upper=99)",
                   Witness("add_timing", "stage/timed.parquet", FLIGHT, "arr_delay > 99")),
        data_fault(seatless_planes,
                   Witness("add_aircraft", "stage/with_aircraft.parquet", ("tailnum",), "seats = 0",
                           truth=lambda rows: rows["manufacturer"] == "CANADAIR")))),
    Scenario("control-rows", COSTS),
    Scenario("control-groups", ROUTES),
]
# fmt: on

SCENARIOS = PAPER + FLIGHTS
