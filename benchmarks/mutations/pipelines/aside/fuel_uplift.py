"""Fuel to order for each departure. Tasks hand their frames on in memory."""

import pandas as pd

BURN = {"BOEING": 48.0, "AIRBUS": 42.0, "EMBRAER": 21.0, "BOMBARDIER": 19.0, "MCDONNELL": 55.0}
shelf: dict[str, pd.DataFrame] = {}


def fetch_schedule() -> None:
    parts = [pd.read_csv(f"landing/{name}.csv", parse_dates=["flight_date"]) for name in ("early", "late")]
    shelf["schedule"] = pd.concat(parts).drop_duplicates(["flight_date", "carrier", "flight"]).reset_index(drop=True)


def fetch_fleet() -> None:
    shelf["fleet"] = (
        pd.read_csv("landing/fleet.csv")
        .assign(maker=lambda f: f["manufacturer"].str.split().str[0].str.upper())
        .assign(burn=lambda f: f["maker"].map(BURN))
        .assign(burn=lambda f: f["burn"].mask(f["year"] < 1998, f["burn"] * 1.12))
        .filter(["tailnum", "maker", "year", "burn"])
    )


def add_fleet() -> None:
    shelf["legs"] = shelf["schedule"].merge(shelf["fleet"], on="tailnum", how="left").fillna({"burn": 35.0})


def add_destination() -> None:
    places = pd.read_csv("landing/places.csv").drop(columns="name")
    shelf["routed"] = shelf["legs"].merge(places, left_on="dest", right_on="faa", how="left").drop(columns="faa")


def estimate() -> None:
    shelf["estimated"] = (
        shelf["routed"]
        .assign(minutes=lambda f: f["air_time"].fillna(f.groupby(["origin", "dest"])["air_time"].transform("median")))
        .assign(reserve=lambda f: f["alt"].gt(1000).map({True: 60, False: 45}))
        .assign(kilos=lambda f: (f["minutes"] + f["reserve"]) * f["burn"])
    )


def order() -> pd.DataFrame:
    return (
        shelf["estimated"]
        .query("distance > 150 and carrier != 'VX'")
        .assign(tonnes=lambda f: (f["kilos"].clip(lower=2000) / 1000).round(2))
        .loc[:, ["flight_id", "flight_date", "origin", "tzone", "tonnes"]]
    )


TASKS = [fetch_schedule, fetch_fleet, add_fleet, add_destination, estimate, order]
