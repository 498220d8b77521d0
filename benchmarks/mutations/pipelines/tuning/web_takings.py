"""A web shop's takings by day and department, with day and night side by side."""

import pandas as pd

DEPARTMENTS = {"Men": "Clothes", "Women": "Clothes", "Children": "Clothes", "Shoes": "Clothes", "Music": "Media"}


def load_sales():
    sales = pd.read_parquet("landing/sales.parquet")
    sales = sales.drop_duplicates(subset=["sale_id"], keep="last")
    sales["hour"] = sales["second"] // 3600
    sales.to_csv("stage/sales.csv", index=False)


def load_items():
    items = pd.read_csv("landing/items.csv")
    items["department"] = items["category"].replace(DEPARTMENTS)
    items["vat"] = items["category"].apply(lambda name: 0.05 if name in ("Books", "Children") else 0.2)
    items.to_csv("stage/items.csv", index=False)


def net_of_tax():
    sales = pd.read_csv("stage/sales.csv", parse_dates=["sale_date"])
    sales = sales.merge(pd.read_csv("stage/items.csv"), how="inner", on="item_id")
    sales["net"] = sales["gross"] / (1 + sales["vat"])
    sales["shift"] = sales["hour"].between(7, 18).map({True: "daytime", False: "night"})
    sales.to_parquet("stage/net.parquet")


def split_wholesale():
    sales = pd.read_parquet("stage/net.parquet")
    retail = sales[sales["quantity"] < 80]
    wholesale = sales[sales["quantity"] >= 80].assign(net=lambda d: d["net"] * 0.9)
    pd.concat([retail, wholesale]).to_parquet("stage/booked.parquet")


def tabulate():
    sales = pd.read_parquet("stage/booked.parquet")
    table = sales.groupby(["sale_date", "department", "shift"])["net"].sum().unstack(fill_value=0).reset_index()
    table["total"] = table["daytime"] + table["night"]
    return table.round({"daytime": 2, "night": 2, "total": 2})


TASKS = [load_sales, load_items, net_of_tax, split_wholesale, tabulate]
