"""Each player's take-home pay."""

import pandas as pd

TREATY = {"D.R.": 0.05, "Venezuela": 0.04, "Cuba": 0.06, "Japan": 0.02}


def read_contracts():
    contracts = pd.read_csv("landing/contracts.csv", dtype={"salary": str})
    contracts["salary"] = pd.to_numeric(contracts["salary"].str.replace(" USD", ""), errors="coerce")
    contracts["teamID"] = contracts["teamID"].str.strip()
    contracts.to_parquet("stage/contracts.parquet")


def add_club():
    contracts = pd.read_parquet("stage/contracts.parquet")
    clubs = pd.read_parquet("landing/clubs.parquet")
    contracts = contracts.merge(clubs[["yearID", "teamID", "divID", "attendance"]], how="left", on=["teamID", "yearID"])
    contracts["bonus"] = 0
    contracts.loc[contracts["attendance"] > 3_000_000, "bonus"] = 20000
    contracts.to_parquet("stage/clubs.parquet")


def add_residence():
    contracts = pd.read_parquet("stage/clubs.parquet")
    people = pd.read_csv("landing/people.csv", usecols=["playerID", "birthCountry", "birthYear"])
    contracts = contracts.merge(people, on="playerID", how="left")
    contracts["levy"] = contracts["birthCountry"].map(TREATY).fillna(0.01)
    contracts.to_parquet("stage/residence.parquet")


def compute_tax():
    contracts = pd.read_parquet("stage/residence.parquet")
    taxes = []
    for row in contracts.itertuples():
        rate = 0.4 if row.salary >= 5_000_000 else 0.33
        if row.divID == "W" and row.lgID == "NL":
            rate += 0.03
        taxes.append(row.salary * (rate + row.levy))
    contracts["tax"] = taxes
    contracts.to_parquet("stage/taxed.parquet")


def deduct_pension():
    contracts = pd.read_parquet("stage/taxed.parquet")
    age = contracts["yearID"] - contracts["birthYear"]
    contracts["pension"] = (contracts["salary"] * 0.02).clip(upper=250000).where(age >= 25, 0)
    contracts.to_parquet("stage/deducted.parquet")


def payslips():
    contracts = pd.read_parquet("stage/deducted.parquet")
    contracts = contracts[contracts["salary"] > 495000].copy()
    contracts["net"] = (contracts["salary"] + contracts["bonus"] - contracts["tax"] - contracts["pension"]).round(2)
    slips = contracts[["playerID", "yearID", "teamID", "net"]]
    slips.to_csv("out/payslips.csv", index=False)
    return slips


TASKS = [read_contracts, add_club, add_residence, compute_tax, deduct_pension, payslips]
