"""Who gets which catalogue. The steps are methods of one class."""

import pandas as pd

REGIONS = {"TX": "south", "GA": "south", "VA": "east", "KY": "east", "KS": "plains", "IL": "plains"}


class Mailing:
    def tidy_people(self, people):
        people["surname"] = people["surname"].str.strip().str.title()
        people["member"] = people["preferred"].fillna("N") == "Y"
        people["age"] = 2002 - people["born"]
        return people.dropna(subset=["surname"])

    def tidy_addresses(self, addresses):
        addresses["zip"] = addresses["zip"].str[:3]
        addresses["region"] = addresses["state"].map(REGIONS).fillna("rest")
        return addresses

    def segment(self, people):
        people["bracket"] = pd.cut(people["age"], [0, 25, 45, 65, 120], labels=["young", "adult", "mature", "senior"])
        people["bracket"] = people["bracket"].astype("str")
        people["copies"] = [2 if home == "single family" else 1 for home in people["home"]]
        return people


mailing = Mailing()


def people():
    mailing.tidy_people(pd.read_csv("landing/people.csv")).to_parquet("stage/people.parquet")


def addresses():
    found = pd.read_csv("landing/addresses.csv", dtype={"zip": str})
    mailing.tidy_addresses(found).to_parquet("stage/addresses.parquet")


def locate():
    located = pd.merge(
        pd.read_parquet("stage/people.parquet"), pd.read_parquet("stage/addresses.parquet"), on="address_id", how="left"
    )
    located = located[located["zip"].notna() & (located["age"] >= 18)]
    located.to_parquet("stage/located.parquet")


def suppress():
    located, closed = pd.read_parquet("stage/located.parquet"), pd.read_csv("landing/closed.csv")
    located[~located["state"].isin(closed["closed_state"])].to_parquet("stage/open.parquet")


def segment():
    mailing.segment(pd.read_parquet("stage/open.parquet")).to_parquet("stage/segments.parquet")


def print_run():
    mail = pd.read_parquet("stage/segments.parquet")
    mail = mail.merge(pd.read_csv("landing/editions.csv"), on=["region", "bracket"], how="left")
    mail["pages"] = mail["pages"].mask(mail["member"], mail["pages"] + 16)
    return mail[["person_id", "surname", "zip", "edition", "pages", "copies"]]


TASKS = [people, addresses, locate, suppress, segment, print_run]
