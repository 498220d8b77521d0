"""A sensor that adds up each hour's orders once they have come, whole. In this folder:

python feed_sender.py orders
dagster dev -f feed_dagster.py
"""

import os
from pathlib import Path

import dagster as dg
import pandas as pd

import provenance
import xray_dagster

CONFIG = Path(os.environ.get("ORDERS_FOLDER", "orders"), "feeds.toml").absolute()
STORE = CONFIG.with_name("xray")


@dg.asset
def orders(context: dg.AssetExecutionContext) -> pd.DataFrame:
    window = context.run.tags.get("xray/feed_since"), context.run.tags.get("xray/feed_until")
    files = provenance.feeds.Feed.load(CONFIG, store=STORE).files(*window)
    return pd.concat(map(pd.read_csv, files.path))


@dg.asset
def billed(orders: pd.DataFrame) -> pd.DataFrame:
    return orders.groupby("biller", as_index=False).amount.sum()


billing = dg.define_asset_job("billing", [orders, billed])
defs = dg.Definitions(
    assets=[orders, billed],
    asset_checks=[xray_dagster.feed_check(CONFIG, "orders", asset=orders, store=STORE)],
    jobs=[billing],
    sensors=[xray_dagster.feed_sensor(CONFIG, "orders", job=billing, asset=orders, store=STORE)],
)
defs = xray_dagster.watch(defs, store=STORE)
