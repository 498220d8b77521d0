"""What each batter's season cost per base."""

import numpy as np
import pandas as pd


def load_stints() -> None:
    stints = pd.read_csv("landing/batting.csv")
    stints = stints[stints.AB > 20]
    stints["bases"] = stints.H + stints["2B"] + 2 * stints["3B"] + 3 * stints.HR
    stints.to_parquet("stage/stints.parquet")


def adjust_for_park() -> None:
    stints = pd.read_parquet("stage/stints.parquet")
    teams = pd.read_csv("landing/teams.csv")[["yearID", "teamID", "divID", "BPF"]]
    stints = stints.merge(teams, on=["yearID", "teamID"])
    stints["adjusted"] = np.where(stints.BPF > 104, stints.bases * 100 / stints.BPF, stints.bases)
    stints.to_parquet("stage/adjusted.parquet")


def total_seasons() -> None:
    stints = pd.read_parquet("stage/adjusted.parquet").sort_values(["playerID", "yearID", "stint"])
    seasons = stints.groupby(["playerID", "yearID"]).agg({"AB": "sum", "adjusted": "sum", "teamID": "last"})
    seasons.reset_index().to_parquet("stage/seasons.parquet")


def load_pay() -> None:
    pay = pd.read_csv("landing/salaries.csv")
    pay["millions"] = pay.salary / 1e6
    pay.groupby(["playerID", "yearID"], as_index=False)["millions"].sum().to_parquet("stage/pay.parquet")


def add_pay() -> None:
    seasons = pd.read_parquet("stage/seasons.parquet")
    seasons = seasons.merge(pd.read_parquet("stage/pay.parquet"), on=["playerID", "yearID"], how="left")
    seasons["millions"] = seasons["millions"].fillna(0.5)
    seasons.to_parquet("stage/paid.parquet")


def add_people() -> None:
    people = pd.read_csv("landing/people.csv").set_index("playerID")
    seasons = pd.read_parquet("stage/paid.parquet").join(people[["birthYear", "birthCountry", "bats"]], on="playerID")
    seasons["veteran"] = seasons.yearID - seasons.birthYear >= 32
    seasons["abroad"] = ~seasons.birthCountry.isin(["USA", "P.R.", "CAN"])
    seasons.to_parquet("stage/people.parquet")


def publish() -> pd.DataFrame:
    seasons = pd.read_parquet("stage/people.parquet")
    seasons["per_base"] = (seasons.millions * 1000 / seasons.adjusted.clip(lower=10)).round(1)
    return seasons[["playerID", "yearID", "teamID", "veteran", "abroad", "per_base"]]


TASKS = [load_stints, adjust_for_park, total_seasons, load_pay, add_pay, add_people, publish]
