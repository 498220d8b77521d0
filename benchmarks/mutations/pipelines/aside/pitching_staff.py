"""Each club's pitching by season and role, through a SQLite database."""

import sqlite3
from contextlib import closing

import pandas as pd


def connect():
    return closing(sqlite3.connect("stage/league.db"))


def import_pitching():
    lines = pd.read_csv("landing/pitching.csv")
    lines["innings"] = lines["IPouts"] / 3
    lines = lines.loc[lines["innings"] >= 5]
    with connect() as con:
        lines.to_sql("lines", con, index=False)


def import_players():
    players = pd.read_csv("landing/players.csv")
    players["debut"] = pd.to_datetime(players["debut"], format="%m/%d/%Y", errors="coerce")
    players["first_year"] = players["debut"].dt.year
    players["lefty"] = (players["throws"].str.upper() == "L").astype(int)
    with connect() as con:
        players[["playerID", "first_year", "lefty", "birthCountry"]].to_sql("players", con, index=False)


def role_of(line):
    if line["GS"] >= 10:
        return "starter"
    if line["SV"] > 4 or line["G"] > 65:
        return "late"
    return "relief"


def assign_roles():
    with connect() as con:
        lines = pd.read_sql_query("SELECT * FROM lines", con)
        lines["role"] = lines.apply(role_of, axis=1)
        lines.to_sql("roles", con, index=False)


def add_players():
    with connect() as con:
        lines = pd.read_sql_query("SELECT * FROM roles", con)
        players = pd.read_sql_query("SELECT * FROM players", con)
        staff = pd.merge(lines, players, on="playerID", how="left")
        staff["rookie"] = (staff["first_year"] == staff["yearID"]).astype(int)
        staff.to_sql("staff", con, index=False)


def roll_up():
    with connect() as con:
        staff = pd.read_sql_query("SELECT * FROM staff", con)
        totals = staff.groupby(["yearID", "teamID", "role"], as_index=False).agg(
            {"innings": "sum", "ER": "sum", "lefty": "sum", "rookie": "max", "playerID": "nunique"}
        )
        totals.rename(columns={"playerID": "pitchers"}).to_sql("totals", con, index=False)


def report():
    with connect() as con:
        totals = pd.read_sql_query("SELECT * FROM totals", con)
    clubs = pd.read_csv("landing/clubs.csv", usecols=["yearID", "teamID", "name", "PPF"])
    totals = totals.merge(clubs, on=["yearID", "teamID"], how="inner")
    totals["era"] = (totals["ER"] * 9 / totals["innings"] * 100 / totals["PPF"].clip(92, 108)).round(2)
    return totals.drop(columns=["ER", "PPF", "innings"])


TASKS = [import_pitching, import_players, assign_roles, add_players, roll_up, report]
