"""A yearly statement for each member of a health plan."""

import numpy as np
import pandas as pd

VISIT_PRICE = {"excellent": 40, "good": 45, "fair": 60, "poor": 75}


def decode_members():
    members = pd.read_csv("landing/members.csv")
    members["coinsurance"] = (np.exp(members["lncoins"]) - 1).round()
    members["health"] = np.select(
        [members["hlthp"] == 1, members["hlthf"] == 1, members["hlthg"] == 1], ["poor", "fair", "good"], "excellent"
    )
    members = members.rename(columns={"mdvis": "visits", "disea": "conditions", "idp": "deductible"})
    members = members[["member_id", "visits", "conditions", "deductible", "physlm", "coinsurance", "health"]]
    members.to_csv("stage/members.csv", index=False)


def attach_plans():
    members = pd.read_csv("stage/members.csv")
    plans = pd.read_csv("landing/plans.csv")
    plans = plans.sort_values("version").drop_duplicates("coinsurance", keep="last")
    members.merge(plans, how="left", on="coinsurance").to_csv("stage/planned.csv", index=False)


def charge():
    members = pd.read_csv("stage/planned.csv")
    charges = []
    for _, member in members.iterrows():
        amount = min(member["visits"], 12) * VISIT_PRICE.get(member["health"], 50)
        if member["conditions"] > 20:
            amount = amount * 0.8
        if member["deductible"] == 1 and member["visits"] > 0:
            amount += 150
        charges.append(amount)
    members["charge"] = charges
    members.to_csv("stage/charged.csv", index=False)


def apply_relief():
    members = pd.read_csv("stage/charged.csv")
    members["owed"] = members["charge"] * members["coinsurance"] / 100 + members["premium"]
    limited = members["physlm"] > 0.5
    members.loc[limited, "owed"] = members.loc[limited, "owed"] - 25
    members.to_csv("stage/owed.csv", index=False)


def statements():
    members = pd.read_csv("stage/owed.csv")
    members = members[members["owed"] >= 100]
    result = members[["member_id", "plan", "charge", "owed"]].round(2)
    result.to_csv("out/statements.csv", index=False)
    return result


TASKS = [decode_members, attach_plans, charge, apply_relief, statements]
