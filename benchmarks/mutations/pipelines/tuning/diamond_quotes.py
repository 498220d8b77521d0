"""A retail quote for every stone that two wholesalers offer."""

import pandas as pd

MARKUP = {"Fair": 1.1, "Good": 1.15, "Very Good": 1.2, "Premium": 1.3, "Ideal": 1.35}
TIERS = {"D": "top", "E": "top", "F": "top", "G": "middle", "H": "middle", "I": "budget", "J": "budget"}


def read_offers() -> None:
    north = pd.read_csv("landing/north.csv")
    north["seller"] = "north"
    south = pd.read_csv("landing/south.csv", dtype={"price": str})
    south["price"] = pd.to_numeric(south["price"].str.lstrip("$").str.replace(",", ""), errors="coerce")
    south["seller"] = "south"
    pd.concat([north, south], ignore_index=True).to_csv("stage/offers.csv", index=False)


def screen() -> None:
    offers = pd.read_csv("stage/offers.csv")
    offers = offers[offers["depth"].between(58, 64)]
    offers = offers[~offers["clarity"].isin(["I1", "SI2"])]
    offers.to_csv("stage/screened.csv", index=False)


def classify() -> None:
    stones = pd.read_csv("stage/screened.csv")
    stones["tier"] = stones["color"].map(TIERS)
    stones["markup"] = stones["cut"].map(MARKUP).fillna(1.0)
    stones.to_csv("stage/classified.csv", index=False)


def insurance(stone: pd.Series) -> float:
    if stone["carat"] >= 1.5:
        return stone["price"] * 0.03
    if stone["tier"] == "top" and stone["price"] > 2000:
        return 45.0
    return 15.0


def add_insurance() -> None:
    stones = pd.read_csv("stage/classified.csv")
    stones["insurance"] = stones.apply(insurance, axis=1)
    stones.to_csv("stage/insured.csv", index=False)


def add_certificate() -> None:
    stones = pd.read_csv("stage/insured.csv")
    fees = pd.read_csv("landing/fees.csv")
    stones = stones.merge(fees, on=["clarity", "seller"], how="left")
    stones["fee"] = stones["fee"].fillna(80)
    stones.to_csv("stage/certified.csv", index=False)


def quote() -> pd.DataFrame:
    stones = pd.read_csv("stage/certified.csv")
    stones["quote"] = (stones["price"] * stones["markup"] + stones["insurance"] + stones["fee"]).round(2)
    return stones[["stone_id", "carat", "tier", "quote"]]


TASKS = [read_offers, screen, classify, add_insurance, add_certificate, quote]
