"""A directory of airfields, with a label and a service zone for each."""

import numpy as np
import pandas as pd

KINDS = {"International": "hub", "Regional": "regional", "Municipal": "local", "County": "local", "Memorial": "local"}


def ingest():
    fields = pd.read_csv("landing/airfields.csv")
    fields["state"] = fields["place"].str[-2:]
    fields["city"] = fields["place"].str.split(",").str[0].str.title()
    fields["elevation"] = fields["elevation"].str.extract(r"(\d+)", expand=False).astype(float)
    fields.drop(columns="place").to_parquet("stage/fields.parquet")


def deduplicate():
    fields = pd.read_parquet("stage/fields.parquet")
    fields = fields.sort_values("revision", ascending=False, kind="stable")
    fields = fields.drop_duplicates(subset=["iata"], keep="first")
    fields.to_parquet("stage/current.parquet")


def keep_mainland():
    fields = pd.read_parquet("stage/current.parquet")
    offshore = fields["state"].isin(["AK", "HI", "PR", "VI"])
    fields[~offshore & (fields["latitude"] < 50)].to_parquet("stage/mainland.parquet")


def describe():
    fields = pd.read_parquet("stage/mainland.parquet")
    fields["kind"] = fields["name"].str.split().str[-1].map(KINDS).fillna("other")
    fields["zone"] = fields["longitude"].apply(lambda x: "west" if x < -104 else "central" if x < -87 else "east")
    fields["thin_air"] = np.where(fields["elevation"].fillna(500) > 3000, "yes", "no")
    fields.to_parquet("stage/described.parquet")


def assign_offices():
    fields = pd.read_parquet("stage/described.parquet")
    offices = pd.read_csv("landing/offices.csv")
    fields = fields.merge(offices, left_on="state", right_on="covers", how="left")
    fields["office"] = fields["office"].fillna("national")
    fields.to_parquet("stage/assigned.parquet")


def export():
    fields = pd.read_parquet("stage/assigned.parquet")
    fields["label"] = fields["city"].str[:14] + " (" + fields["state"] + ")"
    directory = fields[["iata", "label", "kind", "zone", "thin_air", "office"]].sort_values("iata")
    directory.to_csv("out/directory.csv", index=False)
    return directory


TASKS = [ingest, deduplicate, keep_mainland, describe, assign_offices, export]
